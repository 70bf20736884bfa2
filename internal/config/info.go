package config

import (
	"slices"

	"github.com/berth-ci/berth/internal/gitlab"
)

// Info returns what GitLab is told of the entry, and of what it can run. Its first cell that can run stands for all of them.
func (r *Runner) Info() gitlab.Info {
	first := r
	if at := slices.IndexFunc(r.ResolvedCells(), (*Runner).CanRun); at >= 0 {
		first = r.ResolvedCells()[at]
	}
	info := gitlab.NewInfo(first.Executor, first.InContainers())
	if first.HasDriver() { // it passes them on in CI_JOB_SERVICES
		info.Features.ServiceVariables = true
	}
	info.Labels = r.Labels
	if on, set := r.FeatureFlags[InputsFlag]; set { // a job's variables cannot overrule that
		info.Features.JobInputs = on
	}
	return info
}
