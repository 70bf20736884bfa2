// Package docker runs each job in containers of one Docker daemon, which is also the only record of it.
package docker

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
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
)

// Executor implements executor.Executor.
type Executor struct {
	daemon   *daemon
	template *jobspec.Template
	owner    job.Owner
	manager  string
	// agentImage is an id. The beacon runs it, which keeps it from being pruned.
	agentImage string
	beacon     *beacon
	log        *slog.Logger

	// sweptAt is when Adopt last looked for networks and volumes that were left behind.
	sweptAt time.Time
	// complaints keeps Adopt, which is called every second, from flooding the log.
	complaints rate.Sometimes

	mu sync.Mutex
	// tracked are the jobs that this manager looks after, and othersSeats those of the other managers' jobs.
	tracked     map[int64]job.Seat
	othersSeats []job.Seat
	unreachable error
}

// Open connects to the daemon, gives it the agent, and announces this manager to the others.
func Open(ctx context.Context, settings executor.Settings) (*Executor, error) {
	return OpenOn(ctx, settings, Machine{})
}

// OpenOn is Open for the daemon of a pool's machine.
func OpenOn(ctx context.Context, settings executor.Settings, machine Machine) (_ *Executor, err error) {
	e := &Executor{owner: settings.Owner, manager: strings.ToLower(rand.Text()[:10]), log: settings.Log, tracked: map[int64]job.Seat{}}
	e.complaints.Interval = 5 * time.Minute
	if e.template, err = newTemplate(settings.Runner); err != nil {
		return nil, err
	}
	if e.daemon, err = connect(ctx, &settings.Runner.Docker, machine.Dial); err != nil {
		return nil, err
	}
	if e.agentImage, err = e.daemon.provideAgent(ctx, settings, machine.Images); err == nil {
		e.beacon, err = lightBeacon(ctx, e)
	}
	if err != nil {
		_ = e.daemon.Close()
		return nil, err
	}
	if e.daemon.podman {
		e.adaptToPodman(settings.Runner)
	}
	return e, nil
}

// newTemplate also reads the seccomp profiles that the settings name, since the daemon takes only their text.
func newTemplate(runner *config.Runner) (*jobspec.Template, error) {
	copied := *runner
	for _, options := range []*[]string{&copied.Docker.SecurityOpt, &copied.Docker.ServicesSecurityOpt} {
		*options = slices.Clone(*options)
		for i, option := range *options {
			file, found := strings.CutPrefix(strings.Replace(option, "seccomp:", "seccomp=", 1), "seccomp=")
			if !found || file == "unconfined" || file == "builtin" || json.Valid([]byte(file)) {
				continue
			}
			profile, err := os.ReadFile(file)
			if err != nil {
				return nil, fmt.Errorf("the seccomp profile in [runners.docker]: %w", err)
			}
			(*options)[i] = "seccomp=" + string(profile)
		}
	}
	return jobspec.NewTemplate(&copied)
}

// Site implements executor.Executor.
func (e *Executor) Site() job.Site { return e.template.Site() }

// Ready implements executor.Executor.
func (e *Executor) Ready() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.unreachable != nil {
		return e.unreachable
	}
	return e.beacon.trouble()
}

// Reserve implements executor.Executor.
func (*Executor) Reserve(context.Context) (executor.Reservation, error) {
	return executor.Unlimited{}, nil
}

// Room implements executor.Executor.
func (*Executor) Room() executor.Room { return executor.Room{} }

// Retire implements executor.Executor.
func (*Executor) Retire() {}

// Review implements executor.Executor.
func (e *Executor) Review(plan *job.Plan) error { return e.template.For(e.owner, plan).Review() }

// Seats implements executor.Executor.
func (e *Executor) Seats() []job.Seat {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.AppendSeq(slices.Clone(e.othersSeats), maps.Values(e.tracked))
}

// Place implements executor.Executor. It only records the job, so that another manager can go on from here: Wait pulls and starts.
func (e *Executor) Place(ctx context.Context, order executor.Order) (executor.Placement, error) {
	p := e.track(order.Plan.Record)
	p.plan, p.say = order.Plan, order.Say
	if err := p.enrol(ctx); err != nil {
		// Adopt finds what is left, and would go on with a helper that has the plan.
		if p.destroy(ctx) == nil || p.helper == "" {
			err = executor.Unstarted(err)
		}
		e.untrack(p)
		return nil, err
	}
	return p, nil
}

func (e *Executor) track(record job.Record) *placement {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.tracked[record.ID] = record.Seat
	return &placement{executor: e, daemon: e.daemon, Names: jobspec.Names{Owner: e.owner, JobID: record.ID}, record: record, say: func(string) {}}
}

func (e *Executor) untrack(p *placement) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.tracked, p.JobID)
}

// Close implements executor.Executor. The jobs that still run are free to adopt as soon as the beacon is out.
func (e *Executor) Close() {
	e.beacon.close()
	_ = e.daemon.Close()
}
