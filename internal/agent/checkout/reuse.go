package checkout

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/berth-ci/berth/internal/joblog"
)

// reuse updates a folder that an earlier job has left. It empties the folder only if the same checkout works in a new one:
// most checkouts fail for another reason, such as a branch that was deleted.
func (c *Checkout) reuse(ctx context.Context) error {
	err := c.updateInPlace(ctx)
	if !mayBeLocal(ctx, err) {
		return err
	}

	if changed := restoreTreeAccess(c.Git.Dir); changed {
		c.Log.Warnf("%v. Trying again, now that the folder is writable...", err)
		err = c.updateInPlace(ctx)
	}
	if !mayBeLocal(ctx, err) {
		return err
	}

	trialErr := c.tryInTempDir(ctx)
	switch {
	case errors.Is(trialErr, ErrUnavailable):
		return trialErr
	case trialErr != nil:
		return err
	}
	err = c.updateInPlace(ctx) // the server may have failed only once
	if !mayBeLocal(ctx, err) {
		return err
	}
	c.Log.Warnf("Starting again from an empty folder: %v", err)
	return c.updateFromEmpty(ctx)
}

// updateInPlace checks out over what is in the folder.
func (c *Checkout) updateInPlace(ctx context.Context) error {
	if err := c.removeStaleState(ctx); err != nil {
		return err
	}
	return c.update(ctx, true)
}

// tryInTempDir makes the checkout in a temporary folder, with nothing in the log, to learn whether it works there.
func (c *Checkout) tryInTempDir(ctx context.Context) error {
	dir, err := os.MkdirTemp(c.Plan.TempDir, ".berth.trial")
	if err != nil {
		return err
	}
	defer func() { _ = Remove(dir) }()
	trial := Checkout{
		Plan:         c.Plan,
		Git:          c.Git.quiet(),
		Log:          joblog.New(io.Discard, joblog.Options{}),
		StallTimeout: c.StallTimeout,
	}
	trial.Git.Dir = dir
	err = trial.update(ctx, false)
	c.StallTimeout = trial.StallTimeout
	return err
}
