package agent

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/berth-ci/berth/internal/agent/cache"
	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// workspace is where a job's files are, and so where each of its stages runs. The order of the stages is runStages's.
type workspace interface {
	// prepare makes the place. No other method but cleanUp is called unless it succeeds.
	prepare(ctx context.Context) error
	// populate runs the stages that fill the project folder.
	populate(ctx context.Context) error
	// scriptRunner waits until the job's scripts can run, and returns what runs them.
	scriptRunner(ctx context.Context) (script.Runner, error)
	// steps returns the job's scripts.
	steps() (steps []gitlab.Step, afterScript []string)
	// newScript returns a script of those entries, with the job's variables as they stand now.
	newScript(entries []string) script.Script
	// saveResults runs the stages that save caches and upload artifacts.
	saveResults(ctx context.Context, succeeded bool) error
	// cleanUp stops logging what the job's processes print, and removes its secrets. It cannot fail the job.
	// It follows a cancel or a timeout too, so interrupt ends only when the agent must exit.
	cleanUp(interrupt context.Context)
}

// localWorkspace is a workspace on a disk that the agent has.
type localWorkspace struct{ *engine }

func (w localWorkspace) prepare(ctx context.Context) error {
	w.setPreparing("its folder and environment")
	if name, err := os.Hostname(); err == nil {
		if node := os.Getenv(job.NodeVariable); node != "" {
			name += ", on node " + node
		}
		w.log.Printf("Running on %s...", name)
	}
	if err := w.loadProfile(ctx); err != nil {
		return err
	}
	if err := w.makeJobFiles(ctx); err != nil {
		return err
	}
	w.allowDebugShells()
	return nil
}

// makeJobFiles makes the job's folders, and writes its file variables.
func (e *engine) makeJobFiles(ctx context.Context) error {
	if err := e.makeDirs(ctx); err != nil {
		return err
	}
	e.hasDirs = true
	if err := e.writeFileVariables(); err != nil {
		return err
	}
	return e.resolveDirs()
}

func (w localWorkspace) populate(ctx context.Context) error { return w.populateWorkspace(ctx) }

func (w localWorkspace) scriptRunner(ctx context.Context) (script.Runner, error) {
	w.setPreparing(waitingForContainers)
	return w.backend.scriptRunner(ctx, w.plan, w.log, w.local)
}

func (w localWorkspace) steps() (steps []gitlab.Step, afterScript []string) {
	return w.plan.Steps, w.plan.AfterScript
}

func (w localWorkspace) cleanUp(interrupt context.Context) {
	w.local.Close()
	w.backend.discardOutput()
	if w.plan.SharesProjectDir {
		w.caches.Close() // its work folder is in the temporary one
	}
	if !w.hasDirs {
		return
	}
	w.cleanUpProjectDir(interrupt)
	if err := w.backend.removeTempDir(w.plan); err != nil {
		w.log.Warnf("The job's file variables could not be removed: %v", err)
	}
}

// populateWorkspace puts sources, caches and earlier jobs' artifacts in the project folder, in that order, since later files replace earlier ones.
// They are all fetched at the same time.
func (e *engine) populateWorkspace(ctx context.Context) error {
	downloads := e.newDependencyDownloads()
	defer downloads.close()
	isFetching := false
	startFetching := func() {
		if isFetching {
			return
		}
		isFetching = true
		if removesUntrackedFiles(e.plan.Source) {
			e.caches.SetAside()
		}
		if e.pace.sideBySide {
			e.caches.Fetch(ctx)
			downloads.prefetch(ctx)
		}
	}

	e.setPreparing("its sources")
	err := e.runStage(ctx, sourcesSection, func(ctx context.Context) error {
		return e.getSources(ctx, startFetching)
	})
	if err != nil {
		return err
	}
	e.setPreparing("its cache")
	e.restoreCaches(ctx)
	e.setPreparing("the artifacts of earlier jobs")
	return downloads.unpackAll(ctx)
}

// removesUntrackedFiles reports whether the checkout leaves nothing in the project folder that git does not track.
func removesUntrackedFiles(source job.Source) bool {
	switch source.Strategy {
	case job.Clone, job.Empty:
		return true
	case job.Fetch:
		return source.Checkout && slices.Equal(source.CleanFlags, []string{"-ffdx"})
	case job.None:
	}
	return false
}

// cacheFolders returns where caches are unpacked, and where they are staged and kept.
func (e *engine) cacheFolders() cache.Folders {
	folders := cache.Folders{
		Project: func() (*os.Root, error) { return e.projectDir.open() },
		Work:    func() (*os.Root, error) { return e.cacheWorkDir().create() },
	}
	if e.plan.ArchivesDir != "" {
		folders.Archives = func() (*os.Root, error) { return e.archivesDir.create() }
	}
	return folders
}

// cacheWorkDir returns a folder beside the project folder, so that files can move between the two. No project's path has an @.
// A job that shares its project folder has one of its own.
func (e *engine) cacheWorkDir() resolvedDir {
	dir := filepath.Join(filepath.Dir(e.projectDir.real), "."+filepath.Base(e.projectDir.real)+"@cache")
	if e.plan.SharesProjectDir {
		dir = filepath.Join(e.tempDir.real, ".berth.cache")
	}
	return resolvedDir{path: dir, real: dir}
}
