package jobpod

import (
	"strings"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// The limits on a job's overrides. Each is matched, masked and noted in the log. A pod holds 256 KiB of annotations.
const (
	maxOverrides    = 500
	maxOverrideSize = 256 << 10
)

// checkOverrides fails a job that has too many KUBERNETES_* variables, or too large ones.
func checkOverrides(plan *job.Plan) error {
	var count, size int
	for _, variable := range plan.Variables {
		if strings.HasPrefix(variable.Key, variablePrefix) {
			count++
			size += len(variable.Key) + len(variable.Exported(plan.TempDir))
		}
	}
	if count > maxOverrides || size > maxOverrideSize {
		return job.Failf(gitlab.ConfigurationError, "the job has %d %s* variables of %d KiB in all, and the limit is %d of %d KiB",
			count, variablePrefix, size>>10, maxOverrides, maxOverrideSize>>10)
	}
	return nil
}
