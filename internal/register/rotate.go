package register

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/logonce"
)

const (
	// rotationTick is how often the wall clock is read. A timer would not count the time that a machine is suspended.
	rotationTick = time.Second
	// maxRotationRetry is the longest wait after a failure.
	maxRotationRetry = 5 * time.Minute
)

// Rotator renews a manager's expiring tokens. It only edits the config, so the manager never uses a token that is not saved.
type Rotator struct {
	path  string
	parse config.Parser
	log   *slog.Logger
	// config is the one that the manager has loaded.
	config atomic.Pointer[config.Config]
	saved  chan struct{}
	// rotations has one for each token that is due, by that token. Only rotateDue uses it.
	rotations map[string]*rotation
}

// rotation is the renewal of one token, over any number of tries.
type rotation struct {
	tokenReset
	isDone  bool
	retryAt time.Time
	problem logonce.Problem
}

// NewRotator returns a Rotator for the config at path. parse is how the manager reads that.
func NewRotator(path string, parse config.Parser, log *slog.Logger) *Rotator {
	return &Rotator{path: path, parse: parse, log: log, saved: make(chan struct{}, 1)}
}

// SetConfig tells it which config the manager has loaded.
func (r *Rotator) SetConfig(cfg *config.Config) { r.config.Store(cfg) }

// Saved receives a value when the config has a new token, and has to be reloaded.
func (r *Rotator) Saved() <-chan struct{} { return r.saved }

// Start rotates the config's tokens in the background. stop waits for a reset that GitLab has been asked for.
func (r *Rotator) Start(cfg *config.Config) (stop func()) {
	r.SetConfig(cfg)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for backoff.Sleep(ctx, rotationTick) {
			r.rotateDue(ctx, time.Now())
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// rotateDue makes one try for each token that is due. It forgets the rotations of tokens that the manager no longer has.
func (r *Rotator) rotateDue(ctx context.Context, now time.Time) {
	earlier := r.rotations
	r.rotations = map[string]*rotation{}
	runners := r.config.Load().Runners
	for i := range runners {
		runner := &runners[i]
		due := runner.RotateAt()
		if due.IsZero() || now.Before(due) || !runner.CanRun() || r.rotations[runner.Token] != nil {
			continue
		}
		current := earlier[runner.Token]
		if current == nil {
			current = &rotation{tokenReset: tokenReset{path: r.path, old: runner.Token, allow: r.allow}, problem: logonce.Problem{Reminder: time.Hour}}
		}
		r.rotations[runner.Token] = current
		if !current.isDone && !now.Before(current.retryAt) {
			r.try(ctx, current, runner, now)
		}
	}
}

func (r *Rotator) try(ctx context.Context, current *rotation, runner *config.Runner, now time.Time) {
	err := current.run(ctx)
	switch {
	case err == nil:
		current.isDone = true
		r.log.Info("Token rotated", current.logFields(runner)...)
		select {
		case r.saved <- struct{}{}:
		default: // a reload is due already
		}
	case errors.Is(err, errTokenReplaced): // by another manager or by hand, and the manager reloads the file anyway
	case current.issued != nil:
		if current.problem.Occurred("unsaved") {
			r.log.Error("The runner gets no jobs until its new token is saved", "runner", runner.Label(), "error", err)
		}
	case ctx.Err() == nil:
		current.retryAt = now.Add(rotationRetry(runner.TokenExpiresAt.Sub(now)))
		if current.problem.Occurred(err.Error()) {
			r.log.Warn("The token is about to expire, and was not rotated", "runner", runner.Label(),
				"expires", runner.TokenExpiresAt.UTC().Format(time.RFC3339), "reason", err)
		}
	}
}

// allow also refuses while the file has an error, since the manager would keep its old config, and with it the old token.
func (r *Rotator) allow(file *config.File, entry config.Entry) error {
	if err := file.CheckRotation(entry); err != nil {
		return err
	}
	if _, _, err := r.parse(file.Path, file.Bytes()); err != nil {
		return fmt.Errorf("the config could not be reloaded: %w", err)
	}
	return nil
}

// rotationRetry returns the wait after a failure. Tries come closer together as the token's end nears.
func rotationRetry(untilExpiry time.Duration) time.Duration {
	if untilExpiry <= 0 {
		return maxRotationRetry
	}
	return min(untilExpiry/10, maxRotationRetry)
}
