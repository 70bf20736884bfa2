package planner

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// protectedSuffix is what GitLab adds to the cache keys of protected jobs. Others get "-non_protected".
const protectedSuffix = "-protected"

// caches returns the job's caches. One that cannot be used is left out, with a warning.
func (in *Input) caches(vars *scope) ([]job.Cache, error) {
	var caches []job.Cache
	for _, entry := range in.Payload.Cache {
		if len(entry.Paths) == 0 && !entry.Untracked {
			continue
		}
		policy := cmp.Or(vars.expand(entry.Policy), "pull-push")
		if !slices.Contains([]string{"pull-push", "pull", "push"}, policy) {
			return nil, job.Failf(gitlab.ConfigurationError, "cache:policy is %q: expected pull-push, pull or push", policy)
		}
		if !in.Runner.Cache.HasBucket() && in.ExecutorInfo.CacheDir == "" {
			vars.warnf("The job's cache is skipped: this runner has no [runners.cache] bucket to keep it in")
			return nil, nil
		}
		written := cmp.Or(vars.expand(entry.Key), path.Join(in.Payload.JobInfo.Name, in.Payload.GitInfo.Ref))
		if !keyFits(written, vars) {
			continue
		}
		if sanitizeKey(written) == "" {
			vars.warnf("The cache with key %q is skipped: nothing is left of the key as a path", written)
			continue
		}
		cache := job.Cache{Paths: entry.Paths, Untracked: entry.Untracked, When: entry.When}
		hashed := in.featureFlag(vars, "FF_HASH_CACHE_KEYS", false)
		if policy != "pull" {
			cache.Save = new(in.cacheObject(written, hashed))
		}
		if policy == "push" {
			cache.Save.Delta = nil // with nothing restored, there is nothing to compare with
		} else {
			for _, key := range restoreKeys(written, entry.FallbackKeys, vars) {
				cache.Restore = append(cache.Restore, in.cacheObject(key, hashed))
			}
		}
		caches = append(caches, cache)
	}
	return caches, nil
}

// restoreKeys returns the keys to try in order: the main one, the fallback keys, and CACHE_FALLBACK_KEY.
func restoreKeys(main string, fallbacks []string, vars *scope) []string {
	keys := []string{main}
	for _, fallback := range fallbacks {
		keys = append(keys, vars.expand(fallback))
	}
	// GitLab adds no suffix to this one, so any branch could name a protected branch's cache with it.
	last := vars.get("CACHE_FALLBACK_KEY")
	if !keyFits(last, vars) {
		last = ""
	}
	if strings.HasSuffix(strings.TrimRight(sanitizeKey(last), ". "), protectedSuffix) {
		vars.warnf("Ignoring CACHE_FALLBACK_KEY=%q: it may not end in -protected", last)
		last = ""
	}
	keys = append(keys, last)

	var usable []string
	for _, key := range keys {
		if !keyFits(key, vars) {
			continue
		}
		if sanitizeKey(key) != "" {
			usable = append(usable, key)
		}
	}
	return usable
}

// keyFits reports whether a key is short enough for any bucket, and warns if it is not.
func keyFits(key string, vars *scope) bool {
	if len(key) > maxName {
		vars.warnf("A cache key of %d bytes is skipped: the limit is %s", len(key), formatSize(maxName))
		return false
	}
	return true
}

// Deltas are in folders that no key can lead to: one that is no project's id in a bucket, and no project's path on disk.
const (
	bucketDeltaFolder = "delta"
	diskDeltaFolder   = "@delta"
)

// cacheObject returns where a key's archive is kept. The names are gitlab-runner's, so that both runners can share a bucket.
func (in *Input) cacheObject(written string, hashed bool) job.CacheObject {
	key := sanitizeKey(written)
	folder, name := key, key
	if hashed {
		sum := sha256.Sum256([]byte(written))
		folder = hex.EncodeToString(sum[:])
		name = folder[:2] + "/" + folder
	}
	object := job.CacheObject{Key: key}
	delta := object
	if in.Runner.Cache.HasBucket() {
		object.Name = in.nameInBucket("", name)
		delta.Name = in.nameInBucket(bucketDeltaFolder, name)
	} else {
		object.File = path.Join(in.ExecutorInfo.CacheDir, in.Record.Project, folder, "cache.zip")
		delta.File = path.Join(in.ExecutorInfo.CacheDir, diskDeltaFolder, in.Record.Project, folder, "delta.zip")
	}
	if in.Runner.Cache.Incremental {
		object.Delta = &delta
	}
	return object
}

// nameInBucket returns the full name of one of the project's objects. The folder may be empty.
func (in *Input) nameInBucket(folder, name string) string {
	prefix := in.Runner.Cache.Path
	if !in.Runner.Cache.Shared {
		prefix = path.Join(prefix, "runner", gitlab.ShortToken(in.Runner.Token))
	}
	return path.Join("/", prefix, "project", folder, strconv.FormatInt(in.Payload.JobInfo.ProjectID, 10), name)[1:]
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
