// Package usage measures what a job's container uses, and tells the job's author.
package usage

import (
	"io/fs"
	"path"
	"strconv"
	"strings"
	"time"
)

// cgroupStats is what the kernel says about this container at one moment. What it does not say is 0.
type cgroupStats struct {
	// memory and kernelPeak include pageCache, which the kernel takes back when it must.
	memory, kernelPeak, pageCache, memoryLimit int64
	kills                                      int64
	cpu                                        time.Duration
	cpuLimit                                   float64
	periods, throttled                         int64
}

// statsReader reads this container's cgroup.
type statsReader func() cgroupStats

// cgroupMount is where the cgroups are, below the root file system.
const cgroupMount = "sys/fs/cgroup"

// findCgroup returns a reader for this container's cgroup, v2 or else v1, under the root file system.
func findCgroup(root fs.FS) statsReader {
	for _, dir := range candidatesV2(read(root, "proc/self/cgroup")) {
		if read(root, dir+"/memory.current") != "" {
			return func() cgroupStats { return readV2(cgroupDir{root, dir}) }
		}
	}
	return func() cgroupStats { return readV1(cgroupDir{root, cgroupMount}) }
}

// candidatesV2 returns the folders that may be this container's cgroup, the likeliest first, given the text of /proc/self/cgroup.
// A privileged pod sees the node's whole tree, with itself several levels down. Other containers see their own cgroup as the root.
// Docker-in-Docker moves their processes to a child of that, which has neither the limits nor the inner containers.
func candidatesV2(memberships string) []string {
	for line := range strings.Lines(memberships) {
		own, isV2 := strings.CutPrefix(strings.TrimSpace(line), "0::")
		if !isV2 {
			continue
		}
		if path.Dir(own) == "/" {
			return []string{cgroupMount, path.Join(cgroupMount, own)} // a node's root has no memory.current
		}
		return []string{path.Join(cgroupMount, own), cgroupMount}
	}
	return []string{cgroupMount}
}

func readV2(d cgroupDir) cgroupStats {
	memory := d.text("memory.stat")
	cpu := d.text("cpu.stat")
	quota, period, _ := strings.Cut(d.text("cpu.max"), " ")
	return cgroupStats{
		memory:      d.number("memory.current"),
		kernelPeak:  d.number("memory.peak"),
		memoryLimit: d.number("memory.max"),
		pageCache:   field(memory, "active_file") + field(memory, "inactive_file"),
		kills:       field(d.text("memory.events"), "oom_kill"),
		cpu:         time.Duration(field(cpu, "usage_usec")) * time.Microsecond,
		cpuLimit:    ratio(number(quota), number(period)),
		periods:     field(cpu, "nr_periods"),
		throttled:   field(cpu, "nr_throttled"),
	}
}

func readV1(d cgroupDir) cgroupStats {
	memory := d.text("memory/memory.stat")
	cpu := d.text("cpu/cpu.stat")
	return cgroupStats{
		memory:      d.number("memory/memory.usage_in_bytes"),
		kernelPeak:  d.number("memory/memory.max_usage_in_bytes"),
		memoryLimit: d.number("memory/memory.limit_in_bytes"),
		pageCache:   field(memory, "total_active_file") + field(memory, "total_inactive_file"),
		kills:       field(d.text("memory/memory.oom_control"), "oom_kill"),
		cpu:         time.Duration(d.number("cpuacct/cpuacct.usage")),
		cpuLimit:    ratio(d.number("cpu/cpu.cfs_quota_us"), d.number("cpu/cpu.cfs_period_us")),
		periods:     field(cpu, "nr_periods"),
		throttled:   field(cpu, "nr_throttled"),
	}
}

// cgroupDir is a folder of cgroup files.
type cgroupDir struct {
	root fs.FS
	dir  string
}

func (d cgroupDir) text(name string) string  { return read(d.root, d.dir+"/"+name) }
func (d cgroupDir) number(name string) int64 { return number(d.text(name)) }

// read returns a file's text, or "".
func read(root fs.FS, name string) string {
	data, _ := fs.ReadFile(root, name)
	return string(data)
}

// field returns the number on the line that begins with name, or 0.
func field(text, name string) int64 {
	for line := range strings.Lines(text) {
		if value, ok := strings.CutPrefix(line, name+" "); ok {
			return number(value)
		}
	}
	return 0
}

// number parses a cgroup value. It returns 0 for each way of saying "unlimited": "max", -1, and a value near the largest there is.
func number(text string) int64 {
	value, err := strconv.ParseInt(strings.TrimSpace(text), 10, 62)
	if err != nil {
		return 0
	}
	return max(value, 0)
}

func ratio(a, b int64) float64 {
	if b == 0 {
		return 0
	}
	return float64(a) / float64(b)
}
