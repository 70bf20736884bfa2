package jobspec

import (
	"fmt"
	"strings"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// ForPodman returns the template for a daemon that is Podman. It needs the settings as they were written,
// since Podman takes a seccomp profile's path where Docker takes its text.
func (t *Template) ForPodman(written *config.Docker) *Template {
	adapted := *t
	adapted.podman = true
	adapted.settings = written
	return &adapted
}

// PodmanWarnings returns a warning for each setting that Podman accepts and then ignores.
func PodmanWarnings(settings *config.Docker) (warnings []string) {
	if settings.Runtime != "" {
		warnings = append(warnings, fmt.Sprintf("Podman ignores runtime = %q: set runtime in its containers.conf", settings.Runtime))
	}
	if settings.GPUs != "" || settings.ServiceGPUs != "" {
		warnings = append(warnings, "Podman ignores gpus and service_gpus unless they have driver=cdi: set devices in its containers.conf")
	}
	return warnings
}

// validateForPodman refuses a path that a job could use to mount another's volume: Podman joins a mount's fields
// into a line of CSV without quoting them, and then parses it. Its error is a *job.Failure.
func validateForPodman(volumes []volume) error {
	for _, v := range volumes {
		if strings.ContainsAny(v.target, ",\"\r\n") {
			return job.Failf(gitlab.ConfigurationError, "Podman cannot mount a volume at %.200q, which has a comma, a quote or a line break", v.target)
		}
	}
	return nil
}
