package jobspec

import (
	"slices"
	"strings"

	"github.com/moby/moby/api/types/image"

	"github.com/berth-ci/berth/internal/job"
)

// Entrypoint returns the entrypoint that a container runs: the job's, or else the image's. It is empty for none.
func Entrypoint(wanted job.Container, found image.InspectResponse) []string {
	entrypoint := wanted.Entrypoint
	if len(entrypoint) == 0 && found.Config != nil {
		entrypoint = found.Config.Entrypoint
	}
	if len(entrypoint) == 0 || entrypoint[0] == "" {
		return nil
	}
	return entrypoint
}

// command returns a service's arguments as the daemon chooses them: to replace the image's entrypoint drops its command too.
func command(wanted job.Container, found image.InspectResponse) []string {
	if len(wanted.Entrypoint) == 0 && len(wanted.Command) == 0 && found.Config != nil {
		return found.Config.Cmd
	}
	return wanted.Command
}

// ServiceProcess returns what the agent must start in a service's container. It is nil if the service is given no secret,
// and so can be started by the daemon.
func (j Job) ServiceProcess(position int, found image.InspectResponse) *job.Process {
	wanted := j.Plan.Services[position]
	args := slices.Concat(Entrypoint(wanted, found), command(wanted, found))
	_, secret := j.splitVariables(wanted)
	hasSecret := len(secret) > 0 || slices.ContainsFunc(slices.Concat(wanted.Entrypoint, wanted.Command), j.holdsSecret)
	if !hasSecret || len(args) == 0 { // the daemon refuses a container that has no command
		return nil
	}
	return new(job.NewProcess(args, secret, j.Plan.TempDir))
}

// splitVariables separates the variables that a container's config may show from those that hold a secret, as even a public one can.
func (j Job) splitVariables(wanted job.Container) (plain, secret []job.Variable) {
	for _, variable := range wanted.Variables {
		if j.holdsSecret(variable.Value) {
			secret = append(secret, variable)
		} else {
			plain = append(plain, variable)
		}
	}
	return plain, secret
}

// holdsSecret reports whether text contains the job's token or a masked value.
func (j Job) holdsSecret(text string) bool {
	return slices.ContainsFunc(j.Plan.Record.Masks, func(secret string) bool { return secret != "" && strings.Contains(text, secret) })
}
