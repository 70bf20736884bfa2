package job

import (
	"cmp"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/berth-ci/berth/internal/gitlab"
)

// Cache is one entry of the job's cache.
type Cache struct {
	Paths     []string
	Untracked bool
	When      gitlab.When
	// Restore is tried in order until one is found.
	Restore []CacheObject
	// Save is nil for an entry that only pulls.
	Save *CacheObject
}

// CacheObject is one archive, in the bucket or else on the job's own disk.
type CacheObject struct {
	Key string
	// Name is the object in the bucket. The manager signs URL and Header for it.
	Name   string      `json:",omitempty"`
	URL    string      `json:",omitempty"`
	Header http.Header `json:",omitempty"`
	File   string      `json:",omitempty"`
}

func (in *Input) caches(vars *scope) ([]Cache, error) {
	var caches []Cache
	for _, entry := range in.Payload.Cache {
		if len(entry.Paths) == 0 && !entry.Untracked {
			continue
		}
		policy := cmp.Or(vars.expand(entry.Policy), "pull-push")
		if !slices.Contains([]string{"pull-push", "pull", "push"}, policy) {
			return nil, Failf(gitlab.ConfigurationError, "cache:policy is %q: expected pull-push, pull or push", policy)
		}
		if !in.Runner.Cache.HasBucket() && in.Site.CacheDir == "" {
			vars.warnf("The job's cache is skipped: this runner has no [runners.cache] bucket to keep it in")
			return nil, nil
		}
		written := cmp.Or(vars.expand(entry.Key), path.Join(in.Payload.JobInfo.Name, in.Payload.GitInfo.Ref))
		key := sanitizeKey(written)
		if key == "" {
			vars.warnf("The cache with key %q is skipped: nothing is left of the key as a path", written)
			continue
		}
		cache := Cache{Paths: entry.Paths, Untracked: entry.Untracked, When: entry.When}
		if policy != "pull" {
			cache.Save = new(in.cacheObject(key))
		}
		if policy != "push" {
			for _, key := range restoreKeys(key, entry.FallbackKeys, vars) {
				cache.Restore = append(cache.Restore, in.cacheObject(key))
			}
		}
		caches = append(caches, cache)
	}
	return caches, nil
}

func restoreKeys(main string, fallbacks []string, vars *scope) []string {
	keys := []string{main}
	for _, fallback := range fallbacks {
		keys = append(keys, sanitizeKey(vars.expand(fallback)))
	}
	// GitLab adds no suffix to this one, so any branch could name a protected branch's cache with it.
	last := sanitizeKey(vars.get("CACHE_FALLBACK_KEY"))
	if strings.HasSuffix(strings.TrimRight(last, ". "), "-protected") {
		vars.warnf("Ignoring CACHE_FALLBACK_KEY=%q: it may not end in -protected", last)
		last = ""
	}
	return slices.DeleteFunc(append(keys, last), func(key string) bool { return key == "" })
}

// cacheObject uses gitlab-runner's names, so that both runners can share a bucket.
func (in *Input) cacheObject(key string) CacheObject {
	settings := in.Runner.Cache
	if !settings.HasBucket() {
		return CacheObject{Key: key, File: path.Join(in.Site.CacheDir, in.Record.Project, key, "cache.zip")}
	}
	prefix := settings.Path
	if !settings.Shared {
		prefix = path.Join(prefix, "runner", gitlab.ShortToken(in.Runner.Token))
	}
	name := path.Join("/", prefix, "project", strconv.FormatInt(in.Payload.JobInfo.ProjectID, 10), key)
	return CacheObject{Key: key, Name: name[1:]}
}

var encodedSeparators = strings.NewReplacer("%2f", "/", "%2F", "/", "%2e", ".", "%2E", ".", `\`, "/")

// sanitizeKey returns a relative path that stays below the project's prefix, or "".
func sanitizeKey(key string) string {
	key = encodedSeparators.Replace(key)
	// Trimming can uncover a "..", as in "a/.. ", so clean again until nothing changes.
	for {
		cleaned := strings.TrimRightFunc(path.Clean("/" + key)[1:], unicode.IsSpace)
		if cleaned == key {
			return key
		}
		key = cleaned
	}
}
