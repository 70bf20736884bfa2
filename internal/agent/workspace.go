package agent

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/berth-ci/berth/internal/agent/cache"
	"github.com/berth-ci/berth/internal/job"
)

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
	err := e.runStage(ctx, "get_sources", "Getting source from Git repository", func(ctx context.Context) error {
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
