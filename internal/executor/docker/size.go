package docker

import "github.com/berth-ci/berth/internal/executor"

// Size implements executor.Sized. It is the limits that the config gives a build container, also for a job that was adopted.
func (p *placement) Size() executor.Size {
	const nanosPerMilli = 1_000_000
	limits := p.executor.template.BuildLimits()
	return executor.Size{MilliCPU: limits.NanoCPUs / nanosPerMilli, MemoryBytes: limits.Memory}
}
