package rig

import (
	"testing"
	"testing/fstest"
)

func TestPodMemoryCountsOnlyThosePodsOnEitherCgroupVersion(t *testing.T) {
	file := func(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text)} }
	for version, cgroups := range map[string]fstest.MapFS{
		"v1": {
			"cpu/kubepods/besteffort/poda/cpu.stat":             file("nr_periods 0\n"),
			"memory/kubepods/besteffort/poda/memory.stat":       file("cache 9\nrss 0\ninactive_anon 7\ntotal_rss 100\ntotal_rss_huge 0\n"),
			"memory/kubepods/besteffort/poda/build/memory.stat": file("rss 100\ntotal_rss 100\n"),
			"memory/kubepods/podb/memory.stat":                  file("rss 0\ntotal_rss 20\n"),
			"memory/kubepods/podc/memory.stat":                  file("rss 0\ntotal_rss 3\n"),
		},
		"v2": {
			"kubepods/besteffort/poda/memory.stat":       file("anon 100\nfile 9\nanon_thp 0\ninactive_anon 7\n"),
			"kubepods/besteffort/poda/build/memory.stat": file("anon 100\n"),
			"kubepods/podb/memory.stat":                  file("anon 20\n"),
			"kubepods/podc/memory.stat":                  file("anon 3\n"),
		},
	} {
		if got, err := PodMemory(cgroups, []string{"a", "b"}); got != 120 || err != nil {
			t.Errorf("%s: got %d, %v; want 120", version, got, err)
		}
		if _, err := PodMemory(cgroups, []string{"a", "absent"}); err == nil {
			t.Errorf("%s: a pod with no cgroup counts as empty", version)
		}
	}
}
