package usage

import (
	"io/fs"
	"time"
)

const (
	sampleInterval = 250 * time.Millisecond
	// cpuWindow is the shortest span that a peak of CPU is taken over.
	cpuWindow = time.Second
)

// Usage is what a container has used while its scripts ran. What could not be measured, or has no limit, is 0.
type Usage struct {
	// PeakMemory is the most memory in use, less the page cache, which would otherwise grow to any limit.
	PeakMemory, MemoryLimit int64
	// Kills counts the processes that the kernel has ended for lack of memory.
	Kills               int64
	Time, CPU           time.Duration
	PeakCores, CPULimit float64
	// Throttled is the share of the scheduler's periods in which the limit held the scripts back.
	Throttled float64
}

// Meter adds up the usage of a container's scripts, which run one at a time.
type Meter struct {
	read          statsReader
	usage         Usage
	peakPageCache int64
	// windowAt and windowCPU are where the next peak of CPU is measured from.
	windowAt  time.Time
	windowCPU time.Duration
}

// NewMeter finds this container's cgroup, v1 or v2, under the root file system.
func NewMeter(root fs.FS) *Meter { return &Meter{read: findCgroup(root)} }

// Measure calls script, samples the cgroup meanwhile, and returns the usage of all scripts so far.
func (m *Meter) Measure(script func()) Usage {
	began := time.Now()
	before := m.read()
	m.startCPUWindow(before, began)

	done := make(chan struct{})
	go func() {
		defer close(done)
		script()
	}()
	for {
		select {
		case <-time.After(sampleInterval):
			m.sample(m.read(), time.Now())
		case <-done:
			after := m.read()
			m.sample(after, time.Now())
			m.usage.Time += time.Since(began)
			m.usage.CPU += after.cpu - before.cpu
			m.usage.Kills += after.kills - before.kills
			return m.usage
		}
	}
}

func (m *Meter) startCPUWindow(now cgroupStats, at time.Time) {
	m.windowAt = at
	m.windowCPU = now.cpu
}

// sample updates the peaks and limits. The peak of memory is the larger of two lower bounds: what is in use now,
// and the kernel's own peak less the page cache. The second catches what falls between samples.
func (m *Meter) sample(now cgroupStats, at time.Time) {
	u := &m.usage
	m.peakPageCache = max(m.peakPageCache, now.pageCache)
	u.PeakMemory = max(u.PeakMemory, now.memory-now.pageCache, now.kernelPeak-m.peakPageCache)
	u.MemoryLimit = now.memoryLimit
	u.CPULimit = now.cpuLimit
	u.Throttled = ratio(now.throttled, now.periods)
	if span := at.Sub(m.windowAt); span >= cpuWindow {
		u.PeakCores = max(u.PeakCores, (now.cpu-m.windowCPU).Seconds()/span.Seconds())
		m.startCPUWindow(now, at)
	}
}

// MemoryLimit returns this container's limit in bytes, or 0 if it has none.
func MemoryLimit(root fs.FS) int64 { return findCgroup(root)().memoryLimit }
