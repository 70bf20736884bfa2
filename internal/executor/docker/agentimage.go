package docker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/registry"
	"github.com/berth-ci/berth/internal/version"
)

// gitImage is the base of the agent's image if the config names none. It has git, git-lfs, sh and certificates, for several architectures.
const gitImage = "alpine/git:v2.49.1@sha256:c0280cf9572316299b08544065d3bf35db65043d5e3963982ec50647d2746e26"

// ensureAgentImage returns the id of an image that has the agent and git.
func (d *daemon) ensureAgentImage(ctx context.Context, settings executor.Settings, cache *registry.Cache) (string, error) {
	helperImage := settings.Runner.Docker.HelperImage
	wanted := job.Container{Image: cmp.Or(helperImage, settings.AgentImage, gitImage), PullPolicies: []string{"if-not-present"}}
	if slices.Equal(settings.Runner.Docker.PullPolicy, []string{"never"}) {
		wanted.PullPolicies = []string{"never"}
	}
	var (
		program string
		err     error
	)
	if helperImage != "" || settings.AgentImage == "" {
		if program, err = findAgentProgram(ctx, d.architecture); err != nil {
			return "", err
		}
	}
	images := puller{
		daemon:   d,
		keychain: agentKeychain(settings),
		logLine:  func(line string) { settings.Log.Info(line) },
	}
	base, err := images.pullOrLoad(ctx, wanted, cache)
	switch {
	case err != nil:
		return "", fmt.Errorf("%w. The job's agent runs in that image: helper_image can name any other that has git", err)
	case program == "":
		return base.ID, nil
	}
	id, err := d.addAgent(ctx, base.ID, program, settings.Owner)
	if err != nil {
		return "", fmt.Errorf("adding the agent to the image %s: %w", wanted.Image, err)
	}
	return id, nil
}

// agentKeychain returns the logins that the agent's image may be pulled with, and logs those that cannot be read.
func agentKeychain(settings executor.Settings) *registry.Keychain {
	logins := job.Logins{Config: os.Getenv("DOCKER_AUTH_CONFIG")}
	for _, entry := range settings.Runner.Environment {
		if config, found := strings.CutPrefix(entry, "DOCKER_AUTH_CONFIG="); found {
			logins.Config = config
		}
	}
	keychain := registry.NewKeychain(logins)
	keychain.AddAgentPullSecrets()
	for _, warning := range keychain.Warnings {
		settings.Log.Warn(warning)
	}
	return keychain
}

func findAgentProgram(ctx context.Context, architecture string) (string, error) {
	program, err := executor.FindAgent(ctx, "linux", architecture)
	if err != nil {
		return "", fmt.Errorf("%w; or set agent_image to Berth's image, and no helper_image", err)
	}
	return program, nil
}

// addAgent returns the id of an image that is the base with the program on top. It is named after both, so it is made once for each release.
func (d *daemon) addAgent(ctx context.Context, base, program string, owner job.Owner) (string, error) {
	file, err := executor.OpenAgent(program)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := sha256.Sum256(slices.Concat(file.Checksum, []byte(base)))
	name := fmt.Sprintf("berth-agent:%s-%x", strings.ReplaceAll(version.Release, "+", "-"), sum[:8])
	if found, err := d.ImageInspect(ctx, name); err == nil {
		return found.ID, nil
	}

	// If this manager is killed now, the label lets another remove the container.
	id, err := d.create(ctx, client.ContainerCreateOptions{
		Config: &container.Config{
			Image:      base,
			Entrypoint: []string{job.AgentProgram},
			Labels:     map[string]string{jobspec.OwnerLabel: string(owner)},
		},
	})
	if err != nil {
		return "", err
	}
	defer func() { _ = d.remove(ctx, id) }()
	pack := func(w io.Writer) error {
		return packProgram(w, job.AgentProgram[1:], file, file.Size())
	}
	if err := d.streamTo(ctx, id, "/", pack); err != nil {
		return "", err
	}
	clearLabel := "LABEL " + jobspec.OwnerLabel + `=""` // or every container of the image would inherit it
	made, err := d.ContainerCommit(ctx, id, client.ContainerCommitOptions{Reference: name, Changes: []string{clearLabel}})
	return made.ID, err
}
