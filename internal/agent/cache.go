package agent

import (
	"context"
	"slices"

	"github.com/berth-ci/berth/internal/agent/archive"
	"github.com/berth-ci/berth/internal/agent/cache"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

// restoreCaches puts each of the job's caches in the project folder.
func (e *engine) restoreCaches(ctx context.Context) {
	if !e.caches.AnyToRestore() {
		return
	}
	_ = e.runStage(ctx, restoreSection, func(ctx context.Context) error {
		e.summary.Caches = e.caches.Restore(ctx)
		return nil
	})
}

// dueCaches returns the caches to save: those whose policy and `when` apply.
func (e *engine) dueCaches(succeeded bool) []job.Cache {
	return slices.DeleteFunc(slices.Clone(e.plan.Caches), func(entry job.Cache) bool {
		return entry.Save == nil || !entry.When.Applies(succeeded)
	})
}

// saveCaches saves the caches that are due. A cache only saves time, so its errors are warnings.
func (e *engine) saveCaches(ctx context.Context, succeeded bool) {
	due := e.dueCaches(succeeded)
	if len(due) == 0 {
		return
	}
	_ = e.runStage(ctx, saveSection(succeeded), func(ctx context.Context) error {
		e.saveEachCache(ctx, due)
		return nil
	})
}

func (e *engine) saveEachCache(ctx context.Context, due []job.Cache) {
	var saves []*task[string]
	for i, entry := range due {
		// Of two caches with one key, the later wins.
		repeatsKey := slices.ContainsFunc(due[:i], func(other job.Cache) bool { return other.Save.Location() == entry.Save.Location() })
		save := newTask(e.log, func(log joblog.Messages) string { return e.saveCache(ctx, entry, log) })
		if e.pace.sideBySide && !repeatsKey {
			save.start()
		}
		saves = append(saves, save)
	}
	for _, save := range saves {
		if summary := save.finish(); summary != "" {
			e.summary.Caches = append(e.summary.Caches, summary)
		}
	}
}

// saveCache returns a phrase for the summary at the end of the log, or "".
func (e *engine) saveCache(ctx context.Context, entry job.Cache, log joblog.Messages) (summary string) {
	log.Successf("Creating cache %s...", entry.Save.Key)
	files, err := e.selectFiles(ctx, archive.Selection{Paths: entry.Paths}, entry.Untracked, log)
	if err == nil {
		defer files.root.Close()
		summary, err = e.caches.Save(ctx, entry, cache.Files{Root: files.root, Names: files.names, SharedModes: e.backend.hasSharedModes()}, log)
	}
	if err != nil {
		log.Warnf("The cache was not saved: %v", err)
	}
	return summary
}
