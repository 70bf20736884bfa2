// Package executor defines what the manager needs from a place to run jobs.
// An executor says where the agent and the script run. It holds no job semantics.
package executor

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/job"
)

// Settings is what an executor is opened with.
type Settings struct {
	Runner     *config.Runner
	AgentImage string
	// Owner marks this runner's jobs. The executor touches no others.
	Owner job.Owner
	// Secrets are the manager's own, which a job must not inherit.
	Secrets []string
	// CheckInterval is how often an idle runner asks for a job, where its requests are not held.
	CheckInterval time.Duration
	Log           *slog.Logger
}

// Opener returns an executor that has checked that it can work, or an error that says what is missing.
type Opener func(ctx context.Context, settings Settings) (Executor, error)

// Executor runs the jobs of one runner entry. It is safe for concurrent use.
type Executor interface {
	Site() job.Site
	// Ready returns why no job should be asked for now, or nil. It makes no call.
	Ready() error
	// Reserve holds room for a job that is about to be asked for. It does not wait for room: its error is then a *NoRoomError.
	Reserve(ctx context.Context) (Reservation, error)
	// Room says how much of it there is. It makes no call.
	Room() Room
	// Seats lists those that the runner's jobs hold here, whichever manager they have.
	Seats() []job.Seat
	// Review adds to a new plan what the job should be told of this place. Its error fails the job. It makes no call.
	Review(plan *job.Plan) error
	// Place starts the job's agent. A *job.Failure in its error gives the reason, and Unstarted says that the job may be tried elsewhere.
	Place(ctx context.Context, order Order) (Placement, error)
	// Adopt takes over the runner's jobs that have lost their manager. It is cheap when there are none.
	Adopt(ctx context.Context) []Placement
	// Retire says that no more jobs will be asked for. Those that run are still seen through.
	Retire()
	// Close leaves the jobs that still run to the next manager.
	Close()
}

// Vacater is an Executor that keeps things warm which outlast Close.
type Vacater interface {
	// Vacate removes those that no other manager uses. It comes after the last job, if the config has let go of the place.
	Vacate(ctx context.Context)
}

// Order is a job to place.
type Order struct {
	Plan *job.Plan
	// Reservation is the one that the job was asked for with. It may have been released since, or be nil.
	Reservation Reservation
	// Try counts the job's earlier orders, whose remains may be in the same place.
	Try int
	// Move is for a job that has to wait, and of which nothing can run yet. It reports whether another cell has taken room for the job.
	// If so, Place must end with an Unstarted error that says what the job was waiting for.
	Move func() bool
	// Say adds a line to the job's log, and so to the plan's preamble. It may be called only until the agent has the plan.
	Say func(line string)
	// Replan makes the plan again, in place, for a site that was not known before. It keeps the preamble.
	Replan func(job.Site) error
}

// Placement is one job in an executor.
type Placement interface {
	Record() job.Record
	// Wait returns once the agent has ended or is gone, so that the caller is the log's only writer.
	// It calls started, perhaps often, once the agent runs.
	//
	// If ctx ends with a *job.Failure as its cause, Wait stops the job and returns that as its outcome.
	// With any other cause it leaves the job to another manager, and returns false.
	Wait(ctx context.Context, started func()) (job.Outcome, bool)
	// NeverRan is true only on proof, which no job can forge, that nothing has run and nothing will once it is removed.
	NeverRan() bool
	// Node names the machine that the job is or was on, or is empty. Only Wait's goroutine may call it.
	Node() string
	// Remove clears up, and so destroys the record. Clearing up twice is harmless.
	Remove(ctx context.Context) error
}

type unstartedError struct{ error }

func (e unstartedError) Unwrap() error { return e.error }

// Unstarted marks an error of Place after which nothing of the job has run, and nothing will.
func Unstarted(err error) error { return unstartedError{err} }

// IsUnstarted reports whether err has that mark.
func IsUnstarted(err error) bool { return errors.As(err, new(unstartedError)) }

// StopCause returns the failure that ctx was ended with, or nil.
func StopCause(ctx context.Context) *job.Failure {
	failure, _ := errors.AsType[*job.Failure](context.Cause(ctx))
	return failure
}
