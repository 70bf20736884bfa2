package script

import (
	"io/fs"
	"path"
	"strconv"
	"strings"
)

// memory is what the kernel says about this container's memory.
type memory struct {
	kills int64
	limit int64 // 0 is none
}

// readMemory reads the cgroup, v1 or v2, under the root file system. It returns zero where there is none.
func readMemory(root fs.FS) memory {
	type layout struct{ dir, events, limit string }
	v2 := layout{"sys/fs/cgroup", "memory.events", "memory.max"}
	v1 := layout{"sys/fs/cgroup/memory", "memory.oom_control", "memory.limit_in_bytes"}
	// A privileged container sees the node's whole tree, with itself somewhere below. Others see only themselves.
	var candidates []layout
	for line := range strings.Lines(read(root, "proc/self/cgroup")) {
		if own, ok := strings.CutPrefix(strings.TrimSpace(line), "0::"); ok {
			candidates = append(candidates, layout{path.Join(v2.dir, own), v2.events, v2.limit})
		}
	}
	for _, candidate := range append(candidates, v2, v1) {
		for line := range strings.Lines(read(root, path.Join(candidate.dir, candidate.events))) {
			if count, ok := strings.CutPrefix(line, "oom_kill "); ok {
				return memory{kills: number(count), limit: number(read(root, path.Join(candidate.dir, candidate.limit)))}
			}
		}
	}
	return memory{}
}

func read(root fs.FS, name string) string {
	data, _ := fs.ReadFile(root, name)
	return string(data)
}

// number returns 0 for both ways of saying "unlimited": "max", and a value near the largest there is.
func number(text string) int64 {
	value, err := strconv.ParseInt(strings.TrimSpace(text), 10, 62)
	if err != nil {
		return 0
	}
	return value
}
