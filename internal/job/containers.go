package job

import (
	"slices"

	"github.com/berth-ci/berth/internal/gitlab"
)

// Logins are what the job brings for pulling its images.
type Logins struct {
	// Config is DOCKER_AUTH_CONFIG.
	Config      string
	Credentials []gitlab.Credential
}

// Container is the job's image, or a service.
type Container struct {
	Image string
	// PullPolicies are "always", "if-not-present" or "never", to be tried in order. With none, the executor's default applies.
	PullPolicies []string
	// User is "user" or "user:group", and Platform is such as "linux/arm64". They are empty for the image's own.
	User, Platform string

	// RunsEntrypoint makes the job's image start with its entrypoint, which gets the shell as arguments. Services always do.
	RunsEntrypoint bool
	// Entrypoint replaces the image's, and Variables are its environment.
	Entrypoint []string
	Variables  []Variable

	// The rest is for services.
	Command []string
	// Aliases were asked for. Hostnames are derived from the image's name.
	Aliases, Hostnames []string
	// HealthPort is a TCP port to wait for, or 0.
	HealthPort int
}

// MayPullServicesAgain reports whether a service has another pull policy to fall back on. In a pod that takes a new pod,
// so the agent runs nothing of such a job until its services have started.
func (p *Plan) MayPullServicesAgain() bool {
	return slices.ContainsFunc(p.Services, func(service Container) bool { return len(service.PullPolicies) > 1 })
}
