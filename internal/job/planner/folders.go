package planner

import (
	"path"
	"strconv"
	"strings"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// folders are where a job works.
type folders struct {
	project, temp string
	// shared means that other jobs may be in the project folder at the same time.
	shared bool
}

// foldersAt returns a project folder with the temporary one beside it.
func foldersAt(project string) folders { return folders{project: project, temp: project + ".tmp"} }

// folders chooses the job's folders, from the builds folder, GIT_CLONE_PATH and GIT_STRATEGY.
func (in *Input) folders() (folders, error) {
	dir := path.Join(in.projectsDir(), in.Record.Project)
	vars := in.scope(foldersAt(dir))
	custom := vars.get("GIT_CLONE_PATH")
	strategy := job.Strategy(vars.get("GIT_STRATEGY"))
	switch {
	case vars.overLimit != nil:
		return folders{}, vars.overLimit
	case len(custom) > maxPath:
		return folders{}, tooLarge("GIT_CLONE_PATH", maxPath)
	case custom == "" && strategy == job.Empty:
		return foldersAt(dir + "-empty"), nil // so that it does not destroy a clone that other jobs reuse
	case custom == "":
		return foldersAt(dir), nil
	case !boolOr(in.Runner.CustomBuildDir.Enabled, !in.onHost()):
		return folders{}, job.Failf(gitlab.ConfigurationError, "GIT_CLONE_PATH needs enabled = true in the runner's [runners.custom_build_dir]")
	case in.ExecutorInfo.HasDriver: // the agent checks it, once the builds folder is known
	case !strings.HasPrefix(path.Clean(custom), strings.TrimSuffix(in.ExecutorInfo.BuildsDir, "/")+"/"):
		return folders{}, job.OutsideBuildsDir(custom, in.ExecutorInfo.BuildsDir)
	}

	dirs := foldersAt(path.Clean(custom))
	dirs.shared = strategy == job.None
	if dirs.shared && !in.ExecutorInfo.OwnTempVolume { // each job has its own file variables
		dirs.temp = path.Join(dirs.temp, strconv.FormatInt(in.Record.ID, 10))
	}
	return dirs, nil
}

// projectsDir returns the folder that a project's path is joined to.
func (in *Input) projectsDir() string {
	info := &in.ExecutorInfo
	switch {
	case info.HasDriver:
		return job.PendingProjectsDir
	case info.KeepsBuilds || (in.onHost() && !info.CommonFolder):
		return path.Join(info.BuildsDir, in.ownSubfolder())
	}
	return info.BuildsDir
}

// ownSubfolder returns what keeps the job apart from others in a builds folder that they share.
func (in *Input) ownSubfolder() string {
	return path.Join(gitlab.ShortToken(in.Runner.Token), strconv.Itoa(in.Record.ConcurrentIDs.InProject))
}

// keepsFolders reports whether a job's folders outlive it.
func (in *Input) keepsFolders(strategy job.Strategy) bool {
	return in.onHost() || in.ExecutorInfo.KeepsBuilds || (in.ExecutorInfo.ReusesClones && strategy == job.Fetch)
}

// archivesDir returns the plan's ArchivesDir. It is never in a volume that other projects' build containers have. No project's path has an @.
func (in *Input) archivesDir(plan *job.Plan) string {
	const folder = "@archives"
	switch {
	case len(plan.Caches) == 0 || !in.Runner.Cache.HasBucket():
		return ""
	case in.ExecutorInfo.ProjectVolume != "":
		return path.Join(in.ExecutorInfo.ProjectVolume, folder)
	case in.onHost():
		return path.Join(in.ExecutorInfo.BuildsDir, gitlab.ShortToken(in.Runner.Token), folder)
	}
	return ""
}
