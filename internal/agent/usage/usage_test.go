package usage

import (
	"path"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/job"
)

func files(dir string, texts map[string]string) fstest.MapFS {
	root := fstest.MapFS{"proc/self/cgroup": {Data: []byte("0::/pods/job\n")}}
	for name, text := range texts {
		root[dir+name] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
	return root
}

func TestBothVersionsOfCgroupsReadAlike(t *testing.T) {
	v2 := map[string]string{
		"memory.current": "700", "memory.peak": "900", "memory.max": "1000", "memory.stat": "file 999\ninactive_file 150\nactive_file 50",
		"memory.events": "oom 4\noom_kill 1", "cpu.stat": "usage_usec 3000000\nnr_periods 40\nnr_throttled 10", "cpu.max": "150000 100000",
	}
	want := cgroupStats{memory: 700, kernelPeak: 900, pageCache: 200, memoryLimit: 1000, kills: 1, cpu: 3 * time.Second, cpuLimit: 1.5, periods: 40, throttled: 10}
	for name, c := range map[string]struct {
		root fstest.MapFS
		want cgroupStats
	}{
		"v2":             {files("sys/fs/cgroup/", v2), want},
		"v2, privileged": {files("sys/fs/cgroup/pods/job/", v2), want},
		"v1": {files("sys/fs/cgroup/", map[string]string{
			"memory/memory.usage_in_bytes": "700", "memory/memory.max_usage_in_bytes": "900", "memory/memory.limit_in_bytes": "1000",
			"memory/memory.stat": "active_file 1\ntotal_inactive_file 150\ntotal_active_file 50", "memory/memory.oom_control": "oom_kill_disable 0\noom_kill 1",
			"cpuacct/cpuacct.usage": "3000000000", "cpu/cpu.stat": "nr_periods 40\nnr_throttled 10", "cpu/cpu.cfs_quota_us": "150000", "cpu/cpu.cfs_period_us": "100000",
		}), want},
		"v2, no limits": {files("sys/fs/cgroup/", map[string]string{"memory.current": "7", "memory.max": "max", "cpu.max": "max 100000"}), cgroupStats{memory: 7}},
		"v1, no limits": {files("sys/fs/cgroup/", map[string]string{
			"memory/memory.limit_in_bytes": "9223372036854771712", "cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000",
		}), cgroupStats{}},
		"none": {fstest.MapFS{}, cgroupStats{}},
	} {
		if got := findCgroup(c.root)(); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestTheContainersCgroupIsFoundOnV2(t *testing.T) {
	for name, c := range map[string]struct {
		// own is the process's cgroup, container the one with the limit, and other one more that has the memory controller.
		own, container, other string
	}{
		"in a namespace of its own":          {own: "/", container: "/", other: "/docker"},
		"moved to a child by its entrypoint": {own: "/init", container: "/", other: "/init"},
		"privileged, just below the root":    {own: "/job", container: "/job", other: "/system.slice"},
		"privileged, on a node in Docker":    {own: "/kubepods/pod/job", container: "/kubepods/pod/job", other: "/"},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte("0::" + c.own + "\n")}}
		for cgroup, limit := range map[string]string{c.container: "1000", c.other: "max"} {
			root[path.Join(cgroupMount, cgroup, "memory.current")] = &fstest.MapFile{Data: []byte("7")}
			root[path.Join(cgroupMount, cgroup, "memory.max")] = &fstest.MapFile{Data: []byte(limit)}
		}
		if got := MemoryLimit(root); got != 1000 {
			t.Errorf("%s: the limit is %d, want 1000", name, got)
		}
	}
}

func TestASpikeBetweenSamplesCountsAndThePageCacheDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		m := &Meter{read: func() cgroupStats {
			// Two cores for two seconds. The cache grows to 500, and a spike of 300 comes and goes unseen.
			since := time.Since(began)
			now := cgroupStats{memory: 510, kernelPeak: 510, pageCache: 500, cpu: 2 * min(since, 2*time.Second)}
			if since > time.Second {
				now.kernelPeak = 800
			}
			return now
		}}
		got := m.Measure(func() { time.Sleep(8 * time.Second) })
		if want := (Usage{PeakMemory: 300, Time: 8 * time.Second, CPU: 4 * time.Second, PeakCores: 2}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func TestASummary(t *testing.T) {
	s := Summary{
		Usage:    Usage{PeakMemory: 1500 << 20, MemoryLimit: 16 << 30, Time: time.Minute, CPU: 3 * time.Minute, PeakCores: 4, CPULimit: 4, Throttled: 0.25},
		Requests: job.Requests{Memory: 8 << 30, Cores: 1, MemorySetting: "M", CoresSetting: "C"},
		Caches:   []string{"go: hit, 12 MiB"},
	}
	s.Stages.Add("step_script", 50*time.Second)
	s.Stages.Add("step_release", 10*time.Second)
	s.Stages.Add("archive_cache_on_failure", 1500*time.Millisecond)
	if diff := cmp.Diff(`step_script         1m0s
archive_cache       1500 ms
memory              peak 1500 MiB (request 8192 MiB, limit 16 GiB)
cpu                 3000m on average, peak 4000m (request 1000m, limit 4000m)
throttled           25 percent of the time
cache               go: hit, 12 MiB
The job peaked at 1500 MiB. A memory request of 1920Mi would fit it better: set M
The job used 3000m of CPU on average. A CPU request of 3000m would fit it better: set C`, strings.Join(append(s.Lines(), s.Suggestions()...), "\n")); diff != "" {
		t.Error(diff)
	}
	if s.Requests.Memory, s.Requests.Cores = 2<<30, 2.5; len(s.Suggestions()) > 0 {
		t.Errorf("requests that are near enough get %q", s.Suggestions())
	}
	if s.Usage = (Usage{}); len(s.Lines()) != 3 || len(s.Suggestions()) > 0 {
		t.Errorf("with nothing measured, it says %q and %q", s.Lines(), s.Suggestions())
	}
}
