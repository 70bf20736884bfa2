package jobspec

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// projectCacheDir holds a project's caches where the runner has no folder for them, or copies of those in its bucket.
// Only the agent writes there, so unlike other reused volumes it can serve all of the project's jobs at once.
const projectCacheDir = "/berth-cache"

// lifetime is how long a volume that has no source lasts.
type lifetime int

const (
	// forSlot is shared by the project's jobs that have the same CI_CONCURRENT_PROJECT_ID, and so never run together.
	forSlot lifetime = iota
	// forProject is shared by all of the project's jobs.
	forProject
	// forJob is removed with the job.
	forJob
)

type volume struct {
	// source is a folder of the host, or a volume's name, or empty.
	source, target, mode string
	lifetime             lifetime
}

var volumeMode = regexp.MustCompile(`^(,?(r[ow]|[zZ]|r?(shared|slave|private)|nocopy|cached|delegated|consistent))+$`)

func parseVolume(text string) (v volume, err error) {
	parts := strings.Split(text, ":")
	if last := len(parts) - 1; last > 0 && volumeMode.MatchString(parts[last]) {
		v.mode = parts[last]
		parts = parts[:last]
	}
	v.target = path.Clean(parts[len(parts)-1])
	if len(parts) == 2 {
		v.source = parts[0]
	}
	if len(parts) > 2 || v.target == "/" || !strings.ContainsAny(v.target[:1], "/$") {
		return v, errors.New(`expected "/path", "source:/path" or "source:/path:mode"`)
	}
	return v, nil
}

func isWithin(dir, parent string) bool { return strings.HasPrefix(dir+"/", parent+"/") }

// volumeContaining returns the innermost configured volume that dir is in.
func (t *Template) volumeContaining(dir string) (found volume, ok bool) {
	for _, v := range t.volumes {
		if isWithin(dir, v.target) && len(v.target) > len(found.target) {
			found, ok = v, true
		}
	}
	return found, ok
}

// resolveDirs works out where caches go, and whether the builds folder outlives a job, from the configured volumes.
func (t *Template) resolveDirs(cacheDir string) {
	builds, _ := t.volumeContaining(t.executorInfo.BuildsDir)
	t.executorInfo.KeepsBuilds = builds.source != ""
	if !t.settings.DisableCache {
		t.executorInfo.ReusesClones = true
		t.executorInfo.ProjectVolume = projectCacheDir
	}
	t.executorInfo.OwnTempVolume = true
	if cache, _ := t.volumeContaining(cacheDir); cache.source != "" {
		t.executorInfo.CacheDir = cacheDir
	} else if !t.settings.DisableCache {
		t.executorInfo.CacheDir = projectCacheDir
	}
}

// mounts returns the volumes that all of the job's containers have. Its error is a *job.Failure.
func (j Job) mounts() (volumes []volume, err error) {
	for _, v := range j.volumes {
		v.source, err = j.expandPath(v.source)
		if err == nil {
			v.target, err = j.expandPath(v.target)
		}
		if err != nil {
			return nil, job.Failf(gitlab.ConfigurationError, "runners.docker.volumes: %v", err)
		}
		volumes = append(volumes, v)
	}
	if _, configured := j.volumeContaining(j.executorInfo.BuildsDir); !configured {
		builds := volume{target: j.executorInfo.BuildsDir, lifetime: forJob}
		if j.Plan.Source.Strategy == job.Fetch {
			builds.lifetime = forSlot
		}
		volumes = append(volumes, builds)
	}
	// The job's token and its file variables go with the job, even if its agent is killed.
	return append(volumes, volume{target: j.Plan.TempDir, lifetime: forJob}), nil
}

func (j Job) expandPath(written string) (string, error) {
	expanded, err := j.Plan.ExpandPath("a path", written, j.variable)
	if err == nil && strings.Contains(expanded, ":") {
		err = fmt.Errorf("%s comes to %.100q, and may not hold a colon", written, expanded)
	}
	return expanded, err
}

// openDirs lists the folders that the daemon makes, and that the image's user may need to write in.
func (j Job) openDirs(volumes []volume) []string {
	dirs := []string{job.SharedDir}
	for _, v := range volumes {
		if v.source == "" {
			dirs = append(dirs, v.target)
		}
	}
	for dir := path.Dir(j.Plan.ProjectDir); isWithin(dir, j.executorInfo.BuildsDir) && dir != j.executorInfo.BuildsDir; dir = path.Dir(dir) {
		dirs = append(dirs, dir)
	}
	return dirs
}

// attach gives a container its volumes. The job's own have no name, so that they go with the helper, which is made first.
// The other containers find them among the helper's mounts.
func (j Job) attach(host *container.HostConfig, volumes []volume, helperMounts []container.MountPoint) {
	settings := j.settings
	for _, v := range volumes {
		if v.source == "" && settings.DisableCache {
			v.lifetime = forJob
		}
		if v.source == "" && v.lifetime != forJob && settings.CacheDir != "" {
			v.source = path.Join(settings.CacheDir, j.reusedName(v))
		}
		if v.source != "" {
			host.Binds = append(host.Binds, strings.TrimSuffix(v.source+":"+v.target+":"+v.mode, ":"))
			continue
		}
		host.Mounts = append(host.Mounts, j.volumeMount(v, helperMounts))
	}
	host.VolumeDriver = settings.VolumeDriver
	host.VolumesFrom = settings.VolumesFrom
}

// volumeMount describes the mount of a volume that has no source in the config.
func (j Job) volumeMount(v volume, helperMounts []container.MountPoint) mount.Mount {
	mounted := mount.Mount{
		Type:     mount.TypeVolume,
		Target:   v.target,
		ReadOnly: slices.Contains(strings.Split(v.mode, ","), "ro"),
	}
	if v.lifetime != forJob {
		mounted.Source = j.reusedName(v)
		mounted.VolumeOptions = &mount.VolumeOptions{
			Labels:       map[string]string{OwnerLabel: string(j.Owner), ReusedLabel: "true"},
			DriverConfig: &mount.Driver{Name: j.settings.VolumeDriver, Options: j.settings.VolumeDriverOps},
		}
		return mounted
	}
	mounted.VolumeOptions = &mount.VolumeOptions{Labels: j.labels("")}
	for _, point := range helperMounts {
		if point.Destination == v.target {
			mounted.Source = point.Name
			break
		}
	}
	return mounted
}

// reusedName returns the name of a volume that outlives the job. Protected branches get their own,
// since a job can leave anything in a volume for the next.
func (j Job) reusedName(v volume) string {
	ids := j.Plan.Record.ConcurrentIDs
	name := fmt.Sprintf("berth-%s-project-%d", j.Owner, ids.ProjectID)
	if j.Plan.Protected {
		name += "-protected"
	}
	if v.lifetime == forProject {
		return name + "-caches"
	}
	sum := sha256.Sum256([]byte(v.target))
	return fmt.Sprintf("%s-slot-%d-%x", name, ids.InProject, sum[:4])
}
