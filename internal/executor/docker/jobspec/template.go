// Package jobspec turns a runner's config and a job's Plan into the job's containers, volumes and network. Nothing here does I/O.
package jobspec

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
)

const (
	// MemoryAdvice is for a build container or a helper that ran out of memory.
	MemoryAdvice = "Use less, or raise memory in the runner's [runners.docker]"
	// startTimeout is how long an image's entrypoint has to start the script.
	startTimeout = 10 * time.Minute
)

// Template is what a runner's containers have in common. It is safe for concurrent use.
type Template struct {
	settings     *config.Docker
	shortToken   string
	executorInfo planner.ExecutorInfo
	podman       bool

	// The build container's resources are the helper's, plus devices and GPUs.
	helperResources, buildResources, serviceResources container.Resources
	serviceDevices                                    map[string][]container.DeviceMapping
	volumes                                           []volume
	dns                                               []netip.Addr
	mac                                               net.HardwareAddr
}

// NewTemplate parses a runner's settings. Each line of its error begins with a key and a colon.
func NewTemplate(runner *config.Runner) (*Template, error) {
	settings := &runner.Docker
	t := &Template{
		settings:   settings,
		shortToken: gitlab.ShortToken(runner.Token),
		executorInfo: planner.ExecutorInfo{
			BuildsDir: path.Join("/", cmp.Or(runner.BuildsDir, "builds")),
			Images: &planner.ImagePolicy{
				Docker:              true,
				Default:             settings.Image,
				Services:            settings.Services,
				PullPolicies:        settings.PullPolicy,
				AllowedImages:       settings.AllowedImages,
				AllowedServices:     settings.AllowedServices,
				AllowedPullPolicies: settings.AllowedPullPolicies,
			},
			StartTimeout: startTimeout,
			MemoryAdvice: MemoryAdvice,
		},
	}
	if len(settings.PullPolicy)+len(settings.AllowedPullPolicies) == 0 {
		t.executorInfo.Images.PullPolicies = []string{"always"} // which a job may then not escape, to run another's private image
	}
	var p parser
	t.parseResources(&p)
	t.volumes = parseList(&p, "volumes", settings.Volumes, parseVolume)
	t.dns = parseList(&p, "dns", settings.DNS, netip.ParseAddr)
	t.mac = parseValue(&p, "mac_address", settings.MACAddress, net.ParseMAC)
	t.resolveDirs(path.Join("/", cmp.Or(runner.CacheDir, "cache")))
	return t, errors.Join(p.errs...)
}

// parser collects what is wrong with the settings.
type parser struct{ errs []error }

// parseValue parses one setting, and gives its error to the parser. An empty setting is the zero value.
func parseValue[T any](p *parser, key, text string, parse func(string) (T, error)) (value T) {
	if strings.TrimSpace(text) == "" {
		return value
	}
	value, err := parse(strings.TrimSpace(text))
	if err != nil {
		p.errs = append(p.errs, fmt.Errorf("runners.docker.%s: %.80q: %w", key, text, err))
	}
	return value
}

// parseList is parseValue for each entry of a list that is not empty.
func parseList[T any](p *parser, key string, texts []string, parse func(string) (T, error)) (values []T) {
	for _, text := range texts {
		if strings.TrimSpace(text) != "" {
			values = append(values, parseValue(p, key, text, parse))
		}
	}
	return values
}

// ExecutorInfo returns what planner.Build needs to know about these containers.
func (t *Template) ExecutorInfo() planner.ExecutorInfo { return t.executorInfo }

// Job describes the containers, volumes and network of one plan.
type Job struct {
	*Template
	Names
	Plan *job.Plan
}

// For applies the template to a plan.
func (t *Template) For(owner job.Owner, plan *job.Plan) Job {
	return Job{Template: t, Names: Names{Owner: owner, JobID: plan.Record.ID}, Plan: plan}
}

// Validate applies the runner's guards to a new plan, and adds what the agent must know. Its error is a *job.Failure.
func (j Job) Validate() error {
	settings, plan := j.settings, j.Plan
	named := len(plan.Services) - len(settings.Services) // the runner's own services come first, and do not count
	if limit := settings.ServicesLimit; limit != nil && *limit >= 0 && named > *limit {
		return job.Failf(gitlab.ConfigurationError, "the job has %d services, and this runner's services_limit is %d", named, *limit)
	}
	if settings.User != "" && plan.Build.User != "" && plan.Build.User != settings.User {
		j.warnf("Ignoring docker:user: this runner runs every job as %s", settings.User)
	}
	if settings.User != "" {
		plan.Build.User = ""
	}
	if err := j.validateContainer(&plan.Build, true); err != nil {
		return err
	}
	for position := range plan.Services {
		byJob := position >= len(settings.Services)
		if err := j.validateContainer(&plan.Services[position], byJob); err != nil {
			return err
		}
	}
	j.dropTakenAliases()

	mounts, err := j.mounts()
	if err != nil {
		return err
	}
	if j.podman {
		if err := validateForPodman(mounts); err != nil {
			return err
		}
	}
	plan.OpenDirs = j.openDirs(mounts)
	plan.ServicesTimeout = time.Duration(settings.WaitForServicesTimeout) * time.Second
	plan.Sandboxed = settings.Runtime != "" && settings.Runtime != "runc"
	if plan.OwnNetwork && settings.NetworkMode == "" {
		plan.Variables = append(plan.Variables, job.Variable{Key: "CI_BUILD_NETWORK_NAME", Value: j.NetworkName(), Public: true})
	}
	return nil
}

// validateContainer applies the runner's guards to one container. byJob means that the job named it, and not the runner's config.
func (j Job) validateContainer(wanted *job.Container, byJob bool) error {
	if users := j.settings.AllowedUsers; wanted.User != "" && len(users) > 0 && !slices.Contains(users, wanted.User) {
		return job.Failf(gitlab.ConfigurationError, "the user %q is not in this runner's allowed_users (%s)", wanted.User, strings.Join(users, ", "))
	}
	if byJob && j.settings.DisableEntrypointOverwrite && len(wanted.Entrypoint) > 0 {
		j.warnf("Ignoring the entrypoint for %s: this runner has disable_entrypoint_overwrite", wanted.Image)
		wanted.Entrypoint = nil
	}
	_, err := ParsePlatform(wanted.Platform)
	return err
}

// dropTakenAliases leaves each name with the first service that has it. A name that was asked for beats one that was derived.
func (j Job) dropTakenAliases() {
	taken := map[string]bool{}
	// take splits names into those that were free, which are taken from now on, and the rest.
	take := func(names []string) (granted, refused []string) {
		granted = names[:0]
		for _, name := range names {
			if taken[name] {
				refused = append(refused, name)
			} else {
				taken[name] = true
				granted = append(granted, name)
			}
		}
		return granted, refused
	}
	for i := range j.Plan.Services {
		service := &j.Plan.Services[i]
		var refused []string
		service.Aliases, refused = take(service.Aliases)
		for _, alias := range refused {
			j.warnf("The service %s does not get the alias %q, which is taken", service.Image, alias)
		}
	}
	for i := range j.Plan.Services {
		service := &j.Plan.Services[i]
		service.Hostnames, _ = take(service.Hostnames)
	}
}

// warnf adds a warning to the start of the job's log.
func (j Job) warnf(format string, args ...any) {
	j.Plan.Warnings = append(j.Plan.Warnings, fmt.Sprintf(format, args...))
}

// architectureAliases maps the kernel's names for architectures to those of images.
var architectureAliases = map[string]string{"x86_64": "amd64", "aarch64": "arm64", "i386": "386"}

// ParsePlatform reads "linux/arm64/v8", "linux/amd64" or "arm64". It returns nil for none. Its error is a *job.Failure.
func ParsePlatform(text string) (*ocispec.Platform, error) {
	if text == "" {
		return nil, nil
	}
	parts := strings.Split(strings.TrimPrefix(strings.ToLower(text), "linux/"), "/")
	if parts[0] == "windows" {
		return nil, job.Failf(gitlab.Unsupported, "docker:platform is %q, and Berth runs only Linux containers", text)
	}
	if len(parts) > 2 || slices.Contains(parts, "") {
		return nil, job.Failf(gitlab.ConfigurationError, "docker:platform is %q: expected a Linux platform, such as linux/arm64", text)
	}
	platform := &ocispec.Platform{OS: "linux", Architecture: cmp.Or(architectureAliases[parts[0]], parts[0])}
	if len(parts) == 2 {
		platform.Variant = parts[1]
	}
	return platform, nil
}
