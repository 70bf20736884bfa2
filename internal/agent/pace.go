package agent

import (
	"runtime"
	"runtime/debug"
)

// tightMemoryLimit is the largest limit under which the agent does one thing at a time. Git alone can need much of it.
const tightMemoryLimit = 128 << 20

// pace is how much the agent does at once.
type pace struct {
	// sideBySide lets downloads run beside the checkout, and uploads beside each other.
	sideBySide bool
	// connections is the limit for all downloads together.
	connections int
}

// paceFor returns the pace for a memory limit in bytes, where 0 is none.
func paceFor(memoryLimit int64) pace {
	if memoryLimit > 0 && memoryLimit <= tightMemoryLimit {
		return pace{connections: 2}
	}
	return pace{sideBySide: true, connections: 16}
}

// gcPercent is lower than Go's default. The heap is mostly buffers, which cost little to collect, and there is a set for each core.
const gcPercent = 30

// fitRuntimeTo makes Go's collector keep to a memory limit, where 0 is none. Under a tight one it also uses one core, and so one set of buffers.
func fitRuntimeTo(memoryLimit int64) {
	debug.SetGCPercent(gcPercent)
	switch {
	case !paceFor(memoryLimit).sideBySide:
		debug.SetMemoryLimit(memoryLimit / 2)
		runtime.GOMAXPROCS(1)
	case memoryLimit > 0:
		debug.SetMemoryLimit(memoryLimit / 4 * 3)
	}
}
