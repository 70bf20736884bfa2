package localjob

import (
	"context"
	"log/slog"
	"strings"

	"github.com/berth-ci/berth/internal/driver"
)

// cleanUpDriver ends the cleanup of a custom executor's job, if its agent has not, and logs what cleanup_exec has printed.
// It does nothing for any other job. Its error means that ctx has ended first.
func (j *Job) cleanUpDriver(ctx context.Context) error {
	log := j.store.log.With("job", j.record.ID)
	if err := driver.CleanUp(ctx, j.dir.path, j.store.account.env); err != nil {
		if ctx.Err() != nil {
			return err
		}
		log.Warn("Job's environment may not have been cleaned up", "error", err)
	}
	logLines := func(level slog.Level, output string) {
		for line := range strings.Lines(j.record.Mask(output)) {
			log.Log(ctx, level, "Output of cleanup_exec", "line", strings.TrimSpace(line))
		}
	}
	stdout, stderr := driver.CleanupOutput(j.dir.path)
	logLines(slog.LevelDebug, stdout)
	logLines(slog.LevelWarn, stderr)
	return nil
}
