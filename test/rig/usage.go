package rig

import (
	"time"

	"github.com/prometheus/procfs"
)

// Usage is what a process has used, as the kernel counts it. So it means the same for any program.
type Usage struct {
	// CPU is the user and system time of all its threads, in steps of 10 ms.
	CPU time.Duration
	// ResidentMiB includes the mapped pages of the program. PeakMiB is the most that it has been.
	ResidentMiB, PeakMiB float64
}

// Usage reads the manager's from /proc.
func (m *Manager) Usage() Usage {
	m.rig.T.Helper()
	usage, err := UsageOf(m.PID())
	if err != nil {
		m.rig.T.Fatal(err)
	}
	return usage
}

// UsageOf reads a process's from /proc.
func UsageOf(pid int) (Usage, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return Usage{}, err
	}
	stat, err := process.Stat()
	if err != nil {
		return Usage{}, err
	}
	status, err := process.NewStatus()
	if err != nil {
		return Usage{}, err
	}
	return Usage{
		CPU:         time.Duration(stat.CPUTime() * float64(time.Second)),
		ResidentMiB: float64(status.VmRSS) / (1 << 20),
		PeakMiB:     float64(status.VmHWM) / (1 << 20),
	}, nil
}
