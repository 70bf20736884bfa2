// Package status shows what managers are doing: as a page, as JSON, as a table and as gauges.
// It also explains one job, and adds up the use by project.
package status

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/pause"
	"github.com/berth-ci/berth/internal/version"
)

// Recent is how far back failures and queue times go.
const Recent = time.Hour

// Report is /status.json. Scripts read it, so fields are only ever added. It holds no secret.
type Report struct {
	Time time.Time `json:"time"`
	// Managers has one element, unless reports were merged.
	Managers   []Manager `json:"managers"`
	Concurrent int       `json:"concurrent"`
	Runners    []Runner  `json:"runners"`
	// Usage is nil for a manager that is starting, or of an earlier release.
	Usage *Usage `json:"usage,omitempty"`
	// Lookup is nil unless one job was asked for, of a manager that has Usage.
	Lookup *Lookup `json:"lookup,omitempty"`
}

// Manager is one `berth run`.
type Manager struct {
	// SystemID is the same for all replicas of a Deployment.
	SystemID string `json:"system_id"`
	// Host is the name of its machine or pod.
	Host    string `json:"host,omitempty"`
	Version string `json:"version"`
	Phase   Phase  `json:"phase"`
	Config  Config `json:"config,omitzero"`
	// Started is when its process did. It knows of no earlier failure.
	Started time.Time `json:"started,omitzero"`

	// Only a merged report has the rest.

	// Name tells it from the others. It is Host, or Address if that would not do.
	Name string `json:"name,omitempty"`
	// Address is the host:port at which it was asked.
	Address    string `json:"address,omitempty"`
	Jobs       *int   `json:"jobs,omitempty"`
	Concurrent int    `json:"concurrent,omitempty"`
	// Verdict is that of its own report, and Trouble the first thing there that needs attention.
	Verdict Verdict `json:"verdict,omitempty"`
	Trouble string  `json:"trouble,omitempty"`
}

// Config is the file that a manager last read.
type Config struct {
	Checksum string    `json:"checksum"`
	Read     time.Time `json:"read"`
	// Error is why the manager still has an earlier one.
	Error string `json:"error,omitempty"`
}

// Phase is the stage of a manager's lifecycle.
type Phase string

// The phases.
const (
	Starting Phase = "starting"
	Running  Phase = "running"
	Draining Phase = "draining"
	Stopping Phase = "stopping"
)

// IsStarting is the Trouble of an entry, or the Why of a cell, whose first start is under way.
const IsStarting = "it is starting"

// Runner is a [[runners]] entry.
type Runner struct {
	Name string `json:"name"`
	// ShortToken is the start of the token, as GitLab shows it. It is only a label of metrics.
	ShortToken string `json:"-"`
	URL        string `json:"url"`
	Limit      int    `json:"limit,omitempty"`
	// Trouble is why the entry cannot start, or gets no answers from GitLab.
	Trouble string `json:"trouble,omitempty"`
	// OverdueRequests are the open job requests that GitLab should have answered by now.
	OverdueRequests int `json:"overdue_requests,omitempty"`
	// Stale is why the entry still has its earlier settings.
	Stale string `json:"stale,omitempty"`
	Cells []Cell `json:"cells"`
	Jobs  []Job  `json:"jobs"`
	// Failures and QueueSeconds are the recent ones, oldest first.
	Failures     []Failure `json:"failures"`
	QueueSeconds []float64 `json:"queue_seconds"`
}

// State says whether a cell takes jobs.
type State string

// The states.
const (
	Taking      State = "taking"
	Full        State = "full"
	Paused      State = "paused"
	Probing     State = "probing"
	CircuitOpen State = "set_aside"
	Down        State = "down"
)

// States are from the best to the worst.
var States = []State{Taking, Full, Paused, Probing, CircuitOpen, Down}

// IsBroken reports whether the state needs somebody's attention.
func (s State) IsBroken() bool { return s == Probing || s == CircuitOpen || s == Down }

// Cell is one of an entry's cells. An entry without cells has one, with no name.
type Cell struct {
	Name     string `json:"name"`
	Executor string `json:"executor"`
	State    State  `json:"state"`
	// Why explains any state but Taking.
	Why string `json:"why,omitempty"`
	// Pause is the cell's own, or else its entry's. It is nil for a cell that is Paused for another reason, such as its config.
	Pause *pause.Pause `json:"pause,omitempty"`
	// Stale is why the cell still has its earlier settings.
	Stale string `json:"stale,omitempty"`
	Limit int    `json:"limit,omitempty"`
	Jobs  int    `json:"jobs"`
	// Free is how many more jobs would be taken there now. Room is what a quota or a pool has left for all managers, if one applies.
	Free int  `json:"free"`
	Room *int `json:"room,omitempty"`
	// Quotas are those that a job counts against, with the one that sets Room first.
	Quotas []Quota `json:"quotas,omitempty"`
	// WarmPods is nil where none are kept.
	WarmPods *WarmPods `json:"warm_pods,omitempty"`
}

// Job is a job that a manager has accepted or adopted, and that has not ended.
type Job struct {
	ID       int64     `json:"id"`
	Name     string    `json:"name"`
	Project  string    `json:"project"`
	URL      string    `json:"url"`
	Cell     string    `json:"cell,omitempty"`
	Node     string    `json:"node,omitempty"`
	Accepted time.Time `json:"accepted"`
	// Running is false while the job waits for its pod or machine.
	Running bool `json:"running"`
	// Stage is the job's stage in its pipeline. Which step a running job has reached, only its agent knows.
	Stage string   `json:"stage,omitempty"`
	Phase JobPhase `json:"phase,omitempty"`
	Size  Size     `json:"size,omitzero"`
	// Waiting is what keeps the job from starting, if that is known. It completes "waiting for".
	Waiting string `json:"waiting,omitempty"`
	// Manager is the Name of the job's manager, in a merged report.
	Manager string `json:"manager,omitempty"`
}

// JobPhase is how far a manager has seen a job come.
type JobPhase string

// The phases. berth_job_start_seconds times the first three.
const (
	// JobPlanning lasts while secrets are fetched and cache URLs are signed.
	JobPlanning JobPhase = "plan"
	// JobPlacing includes any wait for quota or a machine.
	JobPlacing JobPhase = "place"
	// JobStarting includes scheduling, and pulling images.
	JobStarting JobPhase = "start"
	JobRunning  JobPhase = "run"
)

// Failure is a job that has failed.
type Failure struct {
	Job
	Cause string `json:"cause"`
	// System is true if the infrastructure caused the failure, rather than the job.
	System bool      `json:"system"`
	Ended  time.Time `json:"ended"`
}

// NewReport returns the report of a manager with no runners.
func NewReport(systemID string, phase Phase) Report {
	host, _ := os.Hostname() // it is only a label
	return Report{
		Time:     time.Now(),
		Managers: []Manager{{SystemID: systemID, Host: host, Version: version.String(), Phase: phase}},
		Runners:  []Runner{},
	}
}

// JobCount adds up the jobs of all runners.
func (r Report) JobCount() (count int) {
	for _, runner := range r.Runners {
		count += len(runner.Jobs)
	}
	return count
}

// ApplyLimits completes one manager's report. It counts each cell's jobs, and derives its state and free slots from the limits.
func (r *Report) ApplyLimits() {
	freeOverall := r.Concurrent - r.JobCount()
	for i := range r.Runners {
		runner := &r.Runners[i]
		runner.cloneLists()
		jobs := map[string]int{}
		for _, job := range runner.Jobs {
			jobs[job.Cell]++
			runner.listRemovedCell(job.Cell)
		}
		for j := range runner.Cells {
			cell := &runner.Cells[j]
			cell.Jobs = jobs[cell.Name]
			cell.applyLimits(runner, freeOverall, r.Managers[0].Phase)
		}
	}
}

// IsRemoved is the Why of a cell that is listed only for the jobs that it still has.
const IsRemoved = "it is no longer in the config"

// listRemovedCell adds a row for a job's cell, if a reload has removed that cell or its whole entry.
func (r *Runner) listRemovedCell(name string) {
	if slices.ContainsFunc(r.Cells, func(c Cell) bool { return c.Name == name }) {
		return
	}
	if r.Trouble != "" && len(r.Cells) == 0 { // the entry has not started, so its cells are not known
		return
	}
	r.Cells = append(r.Cells, Cell{Name: name, State: Paused, Why: IsRemoved})
}

// overdueNotice describes the overdue job requests, or returns "" if there are none.
func (r *Runner) overdueNotice() string {
	if r.OverdueRequests == 0 {
		return ""
	}
	return fmt.Sprintf("job requests that are overdue and still open: %d", r.OverdueRequests)
}

// cloneLists replaces each list with a copy that is not nil, so that the JSON has [] rather than null.
func (r *Runner) cloneLists() {
	r.Cells = append([]Cell{}, r.Cells...)
	r.Jobs = append([]Job{}, r.Jobs...)
	r.Failures = append([]Failure{}, r.Failures...)
	r.QueueSeconds = append([]float64{}, r.QueueSeconds...)
}

// The Why of a cell that is full because of a limit in the config.
const (
	concurrentReached  = "concurrent is reached"
	runnerLimitReached = "the runner's limit is reached"
	cellLimitReached   = "the cell's limit is reached"
)

var limitsReached = []string{concurrentReached, runnerLimitReached, cellLimitReached}

// applyLimits sets the cell's state and free slots from the tightest of concurrent, the two limits and the quota.
func (c *Cell) applyLimits(runner *Runner, freeOverall int, phase Phase) {
	free, bound := freeOverall, concurrentReached
	if left := runner.Limit - len(runner.Jobs); runner.Limit > 0 && left <= free {
		free = left
		bound = runnerLimitReached
	}
	if left := c.Limit - c.Jobs; c.Limit > 0 && left <= free {
		free = left
		bound = cellLimitReached
	}
	if c.Room != nil {
		free = min(free, *c.Room)
	}
	switch {
	case c.State.IsBroken(), c.State == Paused:
	case phase != Running:
		c.State = Paused
		c.Why = "the manager is " + string(phase)
	case runner.Trouble != "":
		c.State = Down
		c.Why = "job requests are failing"
	case c.State == Full && len(c.Quotas) > 0:
		c.Why = c.Quotas[0].String()
	case c.State == Taking && free <= 0:
		c.State = Full
		c.Why = bound
	case c.State == Taking:
		c.Free = free
	}
}

// Ready returns nil if the manager could take a job, given room: GitLab answers one of its runners, and that has a cell which is not down.
func (r Report) Ready() error {
	if phase := r.Managers[0].Phase; phase != Running {
		return fmt.Errorf("the manager is %s", phase)
	}
	var troubles []string
	for _, runner := range r.Runners {
		hasUsableCell := slices.ContainsFunc(runner.Cells, func(c Cell) bool { return c.State != Down && c.Why != IsRemoved })
		switch {
		case runner.Trouble != "":
			troubles = append(troubles, runner.Name+": "+runner.Trouble)
		case hasUsableCell:
			return nil
		case len(runner.Cells) > 0:
			troubles = append(troubles, runner.Name+": "+runner.Cells[0].Why)
		}
	}
	if troubles == nil {
		return errors.New("the config has no runner")
	}
	return errors.New(strings.Join(troubles, "\n"))
}
