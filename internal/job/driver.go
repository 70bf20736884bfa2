package job

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
)

// Driver is the custom executor's part of a plan: the programs that make the job's environment, and run each stage in it.
// It stays with the agent on the manager's host.
type Driver struct {
	// Only Run is sure to have a Path.
	Config, Prepare, Run, Cleanup Program
	Kill                          KillTimeouts
	// PrepareTimeout bounds all that comes before the checkout. 0 is no limit.
	PrepareTimeout time.Duration
	// CacheAttempts and DownloadAttempts are how often restore_cache and download_artifacts are tried if the driver fails.
	CacheAttempts, DownloadAttempts int

	// Folders are the runner's, for which config_exec may name others.
	Folders Folders
	// OwnSubfolder is what keeps the job apart from others in a shared builds folder.
	OwnSubfolder string
	// JobResponse is the job as GitLab sent it, and Services the value of CI_JOB_SERVICES.
	JobResponse []byte
	Services    string
	// StateDir is the job's folder among the manager's records. It is set as the agent starts.
	StateDir string
}

// Program is one of a driver's programs. A Timeout of 0 is none.
type Program struct {
	Path    string        `json:"path"`
	Args    []string      `json:"args,omitempty"`
	Timeout time.Duration `json:"timeout,omitempty"`
}

// KillTimeouts are how long a driver's program has to end after SIGTERM, and after SIGKILL.
type KillTimeouts struct {
	Graceful time.Duration `json:"graceful"`
	Force    time.Duration `json:"force"`
}

// Folders are those of a driver's environment.
type Folders struct {
	Builds, Cache string
	// Shared means that jobs which run at the same time have the same Builds.
	Shared bool
}

// A driver names its folders only once the agent runs. Until InFolders, a plan has these in their place.
const (
	PendingBuildsDir = "/@berth-builds-dir@"
	PendingCacheDir  = "/@berth-cache-dir@"
	// PendingProjectsDir is the builds folder, or the job's own subfolder if that is shared.
	PendingProjectsDir = "/@berth-projects-dir@"
)

// InFolders returns a copy of a driver's plan for the folders that its job will have. Its error is a *Failure.
func (p *Plan) InFolders(folders Folders) (*Plan, error) {
	switch {
	case folders.Builds == "":
		return nil, Failf(gitlab.ConfigurationError, "the custom executor needs builds_dir, in the runner's config or from config_exec")
	case folders.Cache == "":
		return nil, Failf(gitlab.ConfigurationError, "the custom executor needs cache_dir, in the runner's config or from config_exec")
	}
	builds := path.Clean(folders.Builds)
	projects := builds
	if folders.Shared {
		projects = withSlash(builds) + p.Driver.OwnSubfolder
	}
	var pairs []string
	for pending, dir := range map[string]string{PendingBuildsDir: builds, PendingProjectsDir: projects, PendingCacheDir: path.Clean(folders.Cache)} {
		pairs = append(pairs, pending+"/", withSlash(dir), pending, dir) // the first is for the root folder
	}
	plan := p.replaced(strings.NewReplacer(pairs...))
	if !strings.HasPrefix(plan.ProjectDir, withSlash(builds)) {
		return nil, OutsideBuildsDir(plan.ProjectDir, builds)
	}
	if !folders.Shared { // no later job would find them
		plan.ArchivesDir = ""
	}
	return plan, nil
}

func withSlash(dir string) string { return strings.TrimSuffix(dir, "/") + "/" }

// WithoutFolders returns a copy of a driver's plan as config_exec sees it: with no builds folder, and no project folder.
func (p *Plan) WithoutFolders() *Plan {
	return p.replaced(strings.NewReplacer(p.ProjectDir, "", PendingBuildsDir, "", PendingProjectsDir, ""))
}

// OutsideBuildsDir returns the failure of a job whose GIT_CLONE_PATH is not allowed.
func OutsideBuildsDir(clonePath, buildsDir string) *Failure {
	return Failf(gitlab.ConfigurationError, "GIT_CLONE_PATH=%q is not inside the builds folder %s", clonePath, buildsDir)
}

// replaced returns a copy of the plan, with the replacement made wherever a folder can be. A cache's name in a bucket is signed, and stays.
func (p *Plan) replaced(replacer *strings.Replacer) *Plan {
	replace := replacer.Replace
	plan := *p
	for _, text := range []*string{&plan.ProjectDir, &plan.TempDir, &plan.ArchivesDir} {
		*text = replace(*text)
	}
	source := &plan.Source
	for _, list := range []*[]string{
		&plan.AfterScript, &source.Before, &source.After,
		&source.FetchFlags, &source.CleanFlags, &source.Submodules.Paths, &source.Submodules.UpdateFlags,
	} {
		*list = edited(*list, func(text *string) { *text = replace(*text) })
	}
	plan.Variables = edited(p.Variables, func(variable *Variable) { variable.Value = replace(variable.Value) })
	plan.Steps = edited(p.Steps, func(step *gitlab.Step) {
		step.Script = edited(step.Script, func(entry *string) { *entry = replace(*entry) })
	})
	plan.Caches = edited(p.Caches, func(cache *Cache) {
		cache.Save = cache.Save.withFileReplaced(replacer)
		cache.Restore = edited(cache.Restore, func(object *CacheObject) { *object = *object.withFileReplaced(replacer) })
	})
	driver := *p.Driver
	driver.Services = replace(driver.Services)
	plan.Driver = &driver
	return &plan
}

func (o *CacheObject) withFileReplaced(replacer *strings.Replacer) *CacheObject {
	if o == nil {
		return nil
	}
	object := *o
	object.File = replacer.Replace(o.File)
	object.Delta = o.Delta.withFileReplaced(replacer)
	return &object
}

// edited returns a copy of the list in which each element has been edited.
func edited[T any](list []T, edit func(*T)) []T {
	list = slices.Clone(list)
	for i := range list {
		edit(&list[i])
	}
	return list
}
