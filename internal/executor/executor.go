// Package executor defines what the manager needs from a place to run jobs.
// An executor decides where the agent and the script run. It holds no job semantics.
//
// The package executortest checks an executor against the promises in these comments.
package executor

import (
	"context"
	"log/slog"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
	"github.com/berth-ci/berth/internal/journal"
)

// Settings are what an executor is opened with.
type Settings struct {
	Runner     *config.Runner
	AgentImage string
	// Owner marks this runner's jobs. The executor touches no others.
	Owner job.Owner
	// Secrets are the manager's own, which a job must not inherit.
	Secrets []string
	// CheckInterval is how often an idle runner asks for a job, where GitLab does not long-poll.
	CheckInterval time.Duration
	Log           *slog.Logger
	// Paused is what IsPaused calls. It may be nil.
	Paused func() bool
}

// IsPaused reports whether the entry or cell is paused for now. The executor should then keep nothing ready for new jobs,
// and still place those that it is given. It does no I/O.
func (s Settings) IsPaused() bool { return s.Paused != nil && s.Paused() }

// Opener returns an executor that has checked that it can work, or an error that says what is missing.
type Opener func(ctx context.Context, settings Settings) (Executor, error)

// Executor runs the jobs of one runner entry. It is safe for concurrent use.
type Executor interface {
	// ExecutorInfo describes the place for planner.Build.
	ExecutorInfo() planner.ExecutorInfo
	// Ready returns why no job should be asked for now, or nil. It does no I/O.
	Ready() error
	// Reserve holds room for a job that is about to be asked for. With no room, it returns a *NoRoomError and does not wait.
	Reserve(ctx context.Context) (Reservation, error)
	// Room says how many more jobs fit. It does no I/O.
	Room() Room
	// UsedConcurrentIDs returns the concurrent ids that the runner's jobs use here, whichever manager they have. The caller only reads them.
	UsedConcurrentIDs() *job.ConcurrentIDSet
	// Validate validates a new plan, and adds to it what the job should know of this place. Its error fails the job. It does no I/O.
	Validate(plan *job.Plan) error
	// Place stores the job's record and starts its agent, or leaves the start to Wait.
	// An error means that the executor has not taken the job: nothing of it has run, and nothing will. A *job.Failure in it gives the reason.
	// A job that was taken and failed to start, or that may have been taken, has a Placement whose Wait returns the failure.
	Place(ctx context.Context, request PlaceRequest) (Placement, error)
	// Adopt takes over the runner's jobs that have lost their manager. Each job goes to one manager.
	// It is called every second, one call at a time, and is cheap when there are none.
	Adopt(ctx context.Context) []Placement
	// FindJob reports whether this place has the record of a job, so that some manager adopts it or has it already.
	// The job's last manager had gone by the time since. An error says why that cannot be told yet, as while Adopt has a half-made job to remove.
	FindJob(ctx context.Context, jobID int64, since time.Time) (bool, error)
	// Journal returns the journal that goes with the executor's Lease, or nil. Close closes it.
	Journal() journal.Journal
	// ConfirmLease returns journal.ErrTakenOver if another manager may have the executor's jobs. It must then be closed, and opened again.
	// While that is not known it waits, and returns another error if ctx ends first.
	ConfirmLease(ctx context.Context) error
	// StopIntake says that no more jobs will be asked for. Those that run go on to their end.
	StopIntake()
	// Close frees the executor's connections, and leaves the jobs that still run to the next manager.
	Close()
}

// NoopLease implements Journal and ConfirmLease for an Executor that has no Lease.
type NoopLease struct{}

// Journal implements Executor.
func (NoopLease) Journal() journal.Journal { return nil }

// ConfirmLease implements Executor.
func (NoopLease) ConfirmLease(context.Context) error { return nil }

// IdleReleaser is an Executor whose idle resources, such as machines, outlast Close.
type IdleReleaser interface {
	// ReleaseIdle removes the idle resources that no other manager uses. It is called after the last job, if the config no longer has this place.
	ReleaseIdle(ctx context.Context)
}

// PlaceRequest is a job to place.
type PlaceRequest struct {
	Plan *job.Plan
	// Reservation is the room that the job was asked for with. It may have been released since, or be nil.
	Reservation Reservation
	// Failovers counts the cells that the job has left. They may still have objects of it, in a place that this cell shares.
	// Retrier.PlaceAgain does not count.
	Failovers int
	// Move tries to reserve room for the job in another cell, and reports whether it did. Place may call it while the job has to wait
	// and nothing of it can run yet. After true, Place must return an error that says what the job was waiting for.
	Move func() bool
	// Confirm returns an error if another manager may have the job from the journal by now. It waits while that is not known.
	// An executor that has no Lease of its own calls it after any wait, before the job can start.
	Confirm func(context.Context) error
	// Log adds a line to the job's log, and so to the plan's preamble. It may be called only until the agent has the log.
	Log      func(line string)
	Observer Observer
	// Replan makes the plan again, in place, for a machine whose folders and shell were not known before. It keeps the preamble.
	Replan func(planner.ExecutorInfo) error
}

// Observer is told how a job is getting on. The executor must not encode the job's plan during a call, which may add to the preamble.
type Observer interface {
	// SaveToJournal puts the job in the journal. Call it before anything that may take long, while the executor has no record of the job.
	SaveToJournal()
	// Waiting says what keeps the job's script from starting, or with the zero value that nothing does. Repeat it for as long as it lasts.
	// The manager tells the job's log, unless Started has been called.
	Waiting(delay job.Delay)
	// Started says that the agent has the log, and that the job's code may run. It may be called often.
	// In containers that is once the build container has started. The agent may be at work before then, but only on the checkout and downloads.
	Started()
}

// Placement is one job in an executor.
type Placement interface {
	// Record returns what any manager needs to look after the job.
	Record() job.Record
	// IsRecorded reports whether the executor is sure to have stored the record. It is false after a start that failed, or whose reply was lost.
	IsRecorded() bool
	// Wait returns the job's outcome and true once the agent has ended or is gone, so that the caller is the log's only writer.
	// It covers one try: only the manager places a job again.
	//
	// If ctx ends with a *job.Failure as its cause, Wait stops the job and returns that failure, unless the agent has reported first.
	// With any other cause it leaves the job to another manager, and returns false. It also returns false if another manager has adopted the job.
	Wait(ctx context.Context, observer Observer) (job.Outcome, bool)
	// NeverRan reports whether nothing of the job has run, and nothing will once it is removed.
	// It is true only on proof that no job can forge, and nothing else lets a job that was placed be placed again.
	NeverRan() bool
	// Node names the machine that the job is or was on, or is empty. Only Wait's goroutine may call it.
	Node() string
	// Leave gives the job up to Adopt, in this manager or another, as Wait has if it returned false. Leaving twice is harmless.
	Leave()
	// Remove deletes all that the job has in this place, including its record. Removing twice is harmless.
	Remove(ctx context.Context) error
}

// Retrier is a Placement whose job can have another pod or machine in the same cell. It never makes that try by itself.
type Retrier interface {
	// WorthRetrying reports whether another try could do better than the one for which Wait has just returned.
	// It is true only if NeverRan is, and never for a job that was stopped. An adopted job may have another try too.
	WorthRetrying() bool
	// PlaceAgain removes what is left of that try, and begins the next, for which the caller calls Wait.
	// An error ends the job in this cell. NeverRan then says whether another cell may try it, and it must still be removed.
	PlaceAgain(ctx context.Context) error
}

// RetrierOf returns the placement as a Retrier if its job is worth another try in the same cell, and otherwise nil.
func RetrierOf(placement Placement) Retrier {
	if retrier, ok := placement.(Retrier); ok && retrier.WorthRetrying() {
		return retrier
	}
	return nil
}
