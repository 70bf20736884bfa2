package config

import (
	"slices"
	"testing"
)

func TestFindingsOnADriver(t *testing.T) {
	const entry = "[[runners]]\nurl = 'https://gitlab.example.com'\ntoken = 'glrt-token'\nexecutor = 'custom'\n"
	for text, want := range map[string][]string{
		"builds_dir = '/b'\ncache_dir = '/c'\n[runners.custom]\nrun_exec = 'driver'": nil,
		"[runners.custom]\nconfig_exec = '/config'\nrun_exec = './run'":              {"runners.custom.run_exec invalid-value"},
		"": {"runners.builds_dir missing", "runners.cache_dir missing", "runners.custom.run_exec missing"},
	} {
		var got []string
		for _, finding := range Examine("config.toml", []byte(entry+text), ExamineOptions{}).Findings() {
			got = append(got, finding.Key+" "+finding.Code)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
