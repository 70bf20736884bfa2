package jobspec

import (
	"strconv"
	"strings"

	"github.com/moby/moby/api/types/image"

	"github.com/berth-ci/berth/internal/job"
)

// healthPort returns the port that a service's HEALTHCHECK_TCP_PORT names, or 0.
// As under gitlab-runner, the variable may be the service's own, the job's or the image's, and its name may be in any case.
func healthPort(wanted job.Container, found image.InspectResponse) int {
	if wanted.HealthPort != 0 {
		return wanted.HealthPort
	}
	var environment []string
	for _, variable := range wanted.Variables {
		environment = append(environment, variable.Key+"="+variable.Value)
	}
	if found.Config != nil {
		environment = append(environment, found.Config.Env...)
	}
	for _, assignment := range environment {
		key, value, _ := strings.Cut(assignment, "=")
		if !strings.EqualFold(key, job.HealthPortVariable) {
			continue
		}
		if port, err := strconv.ParseUint(value, 10, 16); err == nil {
			return int(port)
		}
	}
	return 0
}
