package rig

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strconv"
)

// anonymousMemory is the line of memory.stat that counts a cgroup with its children, on cgroup v1 and on v2.
var anonymousMemory = regexp.MustCompile(`(?m)^(?:total_rss|anon) (\d+)$`)

// PodMemory returns the bytes that all processes of those pods have allocated. That leaves out programs and the page cache.
// cgroups is /sys/fs/cgroup, of a kubelet with the cgroupfs driver.
func PodMemory(cgroups fs.FS, uids []string) (int64, error) {
	stats := map[string]string{} // by the name of their cgroup
	_ = fs.WalkDir(cgroups, ".", func(name string, _ fs.DirEntry, _ error) error {
		if path.Base(name) == "memory.stat" {
			stats[path.Base(path.Dir(name))] = name
		}
		return nil // other cgroups come and go
	})
	var total int64
	for _, uid := range uids {
		name, found := stats["pod"+uid]
		if !found {
			return 0, fmt.Errorf("pod %s has no memory cgroup", uid)
		}
		text, err := fs.ReadFile(cgroups, name)
		if err != nil {
			return 0, err
		}
		match := anonymousMemory.FindSubmatch(text)
		if match == nil {
			return 0, fmt.Errorf("%s has neither total_rss nor anon", name)
		}
		size, err := strconv.ParseInt(string(match[1]), 10, 64)
		if err != nil {
			return 0, err
		}
		total += size
	}
	return total, nil
}
