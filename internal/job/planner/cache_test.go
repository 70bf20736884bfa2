package planner

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
)

func TestCachesHaveTheNamesThatGitLabRunnerGivesThem(t *testing.T) {
	const hash = "900ea8b7e0d8fe30857c1bb629272e28cfd7f7af61a81f7b6964b271b69dab69" // of the key as written
	for want, runner := range map[string]config.Runner{
		"ci/runner/abcdefghi/project/7/b":    {Token: "glrt-abcdefghijkl", Cache: config.Cache{Type: "gcs", Path: "ci"}},
		"project/7/b":                        {Cache: config.Cache{Type: "azure", Shared: true}},
		"project/7/" + hash[:2] + "/" + hash: {Cache: config.Cache{Type: "s3", Shared: true}, FeatureFlags: map[string]bool{"FF_HASH_CACHE_KEYS": true}},
		"/cache/group/app/b/cache.zip":       {},
	} {
		plan, err := Build(inputFor(runner, func(payload *gitlab.Payload) { payload.Cache = []gitlab.Cache{{Key: "a/../b", Paths: []string{"x"}}} }))
		if err != nil {
			t.Fatal(err)
		}
		if saved := plan.Caches[0].Save; saved.Name+saved.File != want {
			t.Errorf("got %+v, want %s", saved, want)
		}
	}
}

func TestADeltaIsOutsideEveryProjectsKeysAndIsWritableOnlyForTheMainKey(t *testing.T) {
	for want, settings := range map[string]config.Cache{
		"ci/project/delta/7/b":                {Type: "s3", Shared: true, Path: "ci", Incremental: true},
		"/cache/@delta/group/app/b/delta.zip": {Incremental: true},
	} {
		plan, err := Build(inputFor(config.Runner{Cache: settings}, func(payload *gitlab.Payload) {
			payload.Cache = []gitlab.Cache{
				{Key: "b", Paths: []string{"x"}, FallbackKeys: []string{"../delta/7/b", "../../@delta/group/app/b"}},
				{Key: "b", Paths: []string{"x"}, Policy: "push"},
			}
		}))
		if err != nil {
			t.Fatal(err)
		}
		cache := plan.Caches[0]
		if cache.Save.Delta.Location() != want || cache.Restore[0].Delta.Location() != want || plan.Caches[1].Save.Delta != nil {
			t.Errorf("got %+v, want %s", cache.Save.Delta, want)
		}
		for _, fallback := range cache.Restore[1:] {
			if !strings.HasPrefix(fallback.Location(), strings.TrimSuffix(strings.TrimSuffix(cache.Save.Location(), "/cache.zip"), "b")) {
				t.Errorf("a key leads to %s", fallback.Location())
			}
		}
	}
}

func TestAFallbackKeyCannotNameAProtectedCache(t *testing.T) {
	for fallback, want := range map[string][]string{"main": {"own", "main"}, "main-protected": {"own"}, "main-protected/.": {"own"}, "main-protected%2e": {"own"}} {
		if diff := cmp.Diff(want, restoreKeys("own", nil, newScope("", []gitlab.Variable{runnerVariable("CACHE_FALLBACK_KEY", fallback)}))); diff != "" {
			t.Errorf("%q: %s", fallback, diff)
		}
	}
}

func FuzzACacheKeyStaysInItsProject(f *testing.F) {
	for _, key := range []string{"a", "../a", "%2e%2e%2fa", "a/.. ", "/", "..\\a"} {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, key string) {
		if clean := sanitizeKey(key); clean != "" && (!filepath.IsLocal(clean) || clean != filepath.Clean(clean) || strings.HasSuffix(clean, " ")) {
			t.Errorf("%q comes to %q", key, clean)
		}
	})
}
