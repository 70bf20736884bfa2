// Package dockermachine is the provider of the docker+machine executor.
// It runs the docker-machine program, whose store is the only record of the machines.
package dockermachine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/pool"
	"github.com/berth-ci/berth/internal/pool/command"
)

const (
	program = "docker-machine"
	// reachedFile is in a machine's folder once a manager has reached it.
	reachedFile = ".berth-reached"
)

// Provider implements pool.Provider.
type Provider struct {
	settings config.Machine
	store    string
	// nameTemplate has a %s. gitlab-runner's names begin otherwise, so neither runner touches the other's machines.
	nameTemplate string
	// namePattern matches the names that nameTemplate gives.
	namePattern *regexp.Regexp

	// firstUseMu is held while docker-machine may be making the store's certificates, which two at once would spoil.
	// It guards hasCertificates, and is taken before mu.
	firstUseMu      sync.Mutex
	hasCertificates bool

	// mu guards the maps, whose keys are machines' names.
	mu sync.Mutex
	// busy has the machines that a command is creating or deleting now.
	busy            map[string]pool.State
	removalAttempts map[string]int
	// endReasons says why a machine is known not to run.
	endReasons map[string]string
}

// Store returns the folder in which docker-machine keeps its machines and their keys.
func Store() string {
	home, _ := os.UserHomeDir()
	return cmp.Or(os.Getenv("MACHINE_STORAGE_PATH"), filepath.Join(home, ".docker", "machine"))
}

// Open returns a provider for that runner's machines. It fails if docker-machine is not installed.
func Open(settings config.Machine, owner job.Owner) (*Provider, error) {
	if _, err := exec.LookPath(program); err != nil {
		return nil, fmt.Errorf("the docker+machine executor needs the docker-machine program: %w", err)
	}
	template := "berth-" + string(owner) + "-" + settings.Name
	pattern := strings.Replace(regexp.QuoteMeta(template), "%s", `\d+-[0-9a-f]{8}`, 1)
	return &Provider{
		settings:        settings,
		store:           Store(),
		nameTemplate:    template,
		namePattern:     regexp.MustCompile("^" + pattern + "$"),
		busy:            map[string]pool.State{},
		removalAttempts: map[string]int{},
		endReasons:      map[string]string{},
	}, nil
}

// run runs docker-machine, and keeps it from sending reports of its errors to a third party.
func run(ctx context.Context, args ...string) (string, error) {
	const reportingToken = "MACHINE_BUGSNAG_API_TOKEN"
	env := []string{reportingToken + "=" + cmp.Or(os.Getenv(reportingToken), "no-report")}
	output, err := command.Run(ctx, env, program, args...)
	return strings.TrimSpace(string(output)), err
}

// folder returns a machine's folder in the store, or a path below it.
func (p *Provider) folder(name string, below ...string) string {
	return filepath.Join(append([]string{p.store, "machines", name}, below...)...)
}

// List implements pool.Provider.
func (p *Provider) List(context.Context) (listing pool.Listing, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	entries, err := os.ReadDir(p.folder(""))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return listing, err
	}
	for _, entry := range entries {
		name := entry.Name()
		if !entry.IsDir() || !p.namePattern.MatchString(name) {
			continue
		}
		instance := pool.Instance{
			ID:           name,
			State:        cmp.Or(p.busy[name], pool.StateRunning),
			Reason:       p.endReasons[name],
			NeverReached: isMissing(p.folder(name, reachedFile)),
		}
		if instance.Reason != "" {
			instance.State = pool.StateDeleting
		}
		listing.Instances = append(listing.Instances, instance)
	}
	return listing, nil
}

// isMissing reports whether it is certain that the file does not exist.
func isMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// setBusy has the machine listed in that state while a command runs for it.
func (p *Provider) setBusy(name string, state pool.State) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.busy[name] = state
}

// clearBusy notes that no command runs for the machine any more.
func (p *Provider) clearBusy(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.busy, name)
}

// inParallel calls work for all names at once, and joins the errors.
func inParallel(names []string, work func(name string) error) error {
	var workers sync.WaitGroup
	errs := make([]error, len(names))
	for i, name := range names {
		workers.Go(func() { errs[i] = work(name) })
	}
	workers.Wait()
	return errors.Join(errs...)
}

// redact masks the values of options that hold keys, which a driver's error may quote.
func (p *Provider) redact(err error) error {
	text := err.Error()
	for _, option := range slices.Concat(p.settings.Options, p.settings.OptionsWithName) {
		if name, value, _ := strings.Cut(option, "="); value != "" && config.LooksSecret(name) {
			text = strings.ReplaceAll(text, value, "[MASKED]")
		}
	}
	return errors.New(text)
}

// Daemon returns the address of a machine's Docker daemon, and the folder with the certificates for it.
func (p *Provider) Daemon(ctx context.Context, name string) (host, certificates string, err error) {
	if _, err := run(ctx, "config", name); err != nil {
		return "", "", p.redact(err)
	}
	host, err = run(ctx, "url", name)
	if err != nil {
		return "", "", p.redact(err)
	}
	certificates, err = run(ctx, "inspect", name, "-f", "{{.HostOptions.AuthOptions.StorePath}}")
	if err != nil {
		return "", "", p.redact(err)
	}
	err = os.WriteFile(p.folder(name, reachedFile), nil, 0o600)
	return host, certificates, err
}

// Probe asks the cloud about a machine that does not answer, since the store knows nothing of one that was taken back.
// If it is stopped or gone, it is listed as deleting from then on.
func (p *Provider) Probe(ctx context.Context, name string) {
	status, err := run(ctx, "status", name)
	if !hasEnded(status, err) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.endReasons[name] = "docker-machine status says " + cmp.Or(status, "that it does not exist")
}
