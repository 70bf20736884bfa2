// Package docker runs each job in containers of one Docker or Podman daemon, which is also the only record of the job.
//
// A job has a helper container, which runs the agent and holds the job's record, a build container, and its services.
// Place creates the helper (launch.go). Wait pulls the images, starts the containers (launch.go), watches them (watch.go),
// and explains an end that the agent did not report (diagnose.go). Remove deletes them (remove.go), unless they are kept (keep.go).
//
// Each manager keeps a heartbeat container running (heartbeat.go), and a helper's name ends in the id of its manager.
// When a heartbeat stops, another manager adopts each of the jobs by renaming its helper (adopt.go).
package docker

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
)

// Executor implements executor.Executor.
type Executor struct {
	executor.NoopLease
	daemon   *daemon
	template *jobspec.Template
	owner    job.Owner
	// managerID names this manager in its containers' names and labels. It is new for each Open.
	managerID string
	// agentImage is the id of the helpers' image. The heartbeat container runs it too, which keeps it from being pruned.
	agentImage string
	heartbeat  *heartbeatContainer
	// keepFailed is zero on a pool's machine, which may be deleted as soon as its jobs have ended.
	keepFailed config.KeepFailedJobs
	log        *slog.Logger

	// sweptAt is when Adopt last looked for networks and volumes that were left behind.
	sweptAt time.Time
	// adoptWarnings keeps Adopt, which is called every second, from flooding the log.
	adoptWarnings rate.Sometimes

	// mu guards the fields below. Lock order: mu, then heartbeatContainer.mu. No lock is held during a call to the daemon.
	mu sync.Mutex
	// tracked has the jobs that this manager looks after.
	tracked map[int64]job.ConcurrentIDs
	// newlyKept are the kept jobs that are still tracked, since a list that is under way may show them as running.
	newlyKept []*placement
	// othersIDs are those of the other managers' jobs and of the kept ones, as of the last Adopt.
	othersIDs []job.ConcurrentIDs
	// unreachable is why the last Adopt could not list the containers, or nil.
	unreachable error
}

// Open connects to the daemon, makes sure that it has the agent's image, and starts this manager's heartbeat.
func Open(ctx context.Context, settings executor.Settings) (*Executor, error) {
	e, err := OpenOn(ctx, settings, Machine{})
	if err != nil {
		return nil, err
	}
	e.keepFailed = settings.Runner.Docker.KeepFailedJobs
	return e, nil
}

// OpenOn is Open for the daemon of a pool's machine.
func OpenOn(ctx context.Context, settings executor.Settings, machine Machine) (_ *Executor, err error) {
	e := &Executor{
		owner:         settings.Owner,
		managerID:     strings.ToLower(rand.Text()[:10]),
		log:           settings.Log,
		adoptWarnings: rate.Sometimes{Interval: 5 * time.Minute},
		tracked:       map[int64]job.ConcurrentIDs{},
	}
	if e.template, err = newTemplate(settings.Runner); err != nil {
		return nil, err
	}
	if e.daemon, err = connect(ctx, &settings.Runner.Docker, machine.Dial); err != nil {
		return nil, err
	}
	if e.agentImage, err = e.daemon.ensureAgentImage(ctx, settings, machine.Images); err != nil {
		_ = e.daemon.Close()
		return nil, err
	}
	if e.heartbeat, err = startHeartbeat(ctx, e); err != nil {
		_ = e.daemon.Close()
		return nil, err
	}
	if e.daemon.podman {
		e.adaptToPodman(settings.Runner)
	}
	return e, nil
}

// newTemplate parses the runner's settings. It reads the seccomp profiles that they name, since Docker takes only their text.
func newTemplate(runner *config.Runner) (_ *jobspec.Template, err error) {
	copied := *runner
	if copied.Docker.SecurityOpt, err = inlineSeccompProfiles(runner.Docker.SecurityOpt); err != nil {
		return nil, err
	}
	if copied.Docker.ServicesSecurityOpt, err = inlineSeccompProfiles(runner.Docker.ServicesSecurityOpt); err != nil {
		return nil, err
	}
	return jobspec.NewTemplate(&copied)
}

// inlineSeccompProfiles returns the security options with each profile's text in place of its path.
func inlineSeccompProfiles(options []string) ([]string, error) {
	inlined := slices.Clone(options)
	for i, option := range options {
		option = strings.Replace(option, "seccomp:", "seccomp=", 1)
		file, isSeccomp := strings.CutPrefix(option, "seccomp=")
		if !isSeccomp || file == "unconfined" || file == "builtin" || json.Valid([]byte(file)) {
			continue
		}
		profile, err := os.ReadFile(file)
		if err != nil {
			return nil, fmt.Errorf("the seccomp profile in [runners.docker]: %w", err)
		}
		inlined[i] = "seccomp=" + string(profile)
	}
	return inlined, nil
}

// ExecutorInfo implements executor.Executor.
func (e *Executor) ExecutorInfo() planner.ExecutorInfo { return e.template.ExecutorInfo() }

// Ready implements executor.Executor.
func (e *Executor) Ready() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.unreachable != nil {
		return e.unreachable
	}
	return e.heartbeat.err()
}

// Reserve implements executor.Executor.
func (*Executor) Reserve(context.Context) (executor.Reservation, error) {
	return executor.Unlimited{}, nil
}

// Room implements executor.Executor.
func (*Executor) Room() executor.Room { return executor.Room{} }

// StopIntake implements executor.Executor.
func (*Executor) StopIntake() {}

// Validate implements executor.Executor.
func (e *Executor) Validate(plan *job.Plan) error {
	plan.Notes = append(plan.Notes, "Using the Docker daemon on "+e.daemon.hostName())
	plan.Keep = job.Keep{For: time.Duration(e.keepFailed.Duration)}
	return e.template.For(e.owner, plan).Validate()
}

// UsedConcurrentIDs implements executor.Executor.
func (e *Executor) UsedConcurrentIDs() *job.ConcurrentIDSet {
	e.mu.Lock()
	defer e.mu.Unlock()
	used := job.NewConcurrentIDSet(e.othersIDs...)
	for _, ids := range e.tracked {
		used.Add(ids)
	}
	return used
}

// Place implements executor.Executor. It only creates the helper, from which any manager can go on: Wait pulls and starts.
func (e *Executor) Place(ctx context.Context, request executor.PlaceRequest) (executor.Placement, error) {
	p := e.track(request.Plan.Record)
	p.plan = request.Plan
	p.logLine = request.Log
	err := p.createHelper(ctx)
	if err == nil {
		return p, nil
	}
	defer e.untrack(p)
	removeErr := p.tryRemove(ctx)
	if removeErr != nil && p.helperID != "" {
		return executor.UnconfirmedStart{Job: p.record, Err: err}, nil // Adopt finds what is left, and would start a helper that has the plan
	}
	return nil, err
}

// newPlacement returns a placement that knows only the names of a job's objects.
func (e *Executor) newPlacement(jobID int64) *placement {
	return &placement{
		Names:    jobspec.Names{Owner: e.owner, JobID: jobID},
		executor: e,
		daemon:   e.daemon,
		logLine:  func(string) {},
	}
}

// track returns a placement for the job, and keeps Adopt away from it until untrack.
func (e *Executor) track(record job.Record) *placement {
	p := e.newPlacement(record.ID)
	p.record = record
	e.mu.Lock()
	defer e.mu.Unlock()
	e.tracked[record.ID] = record.ConcurrentIDs
	return p
}

func (e *Executor) untrack(p *placement) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.untrackLocked(p)
}

func (e *Executor) untrackLocked(p *placement) {
	if !p.untracked { // Adopt may have found the job again since
		p.untracked = true
		delete(e.tracked, p.JobID)
	}
}

// Close implements executor.Executor. The jobs that still run are free to adopt as soon as the heartbeat has stopped.
func (e *Executor) Close() {
	e.heartbeat.close()
	_ = e.daemon.Close()
}
