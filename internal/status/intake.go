package status

import (
	"fmt"
	"slices"
)

// Intake says whether a runner asks GitLab for jobs, and what keeps its managers from asking.
type Intake struct {
	Runner string `json:"runner"`
	GitLab string `json:"gitlab"`
	// Asking is true if any of its managers asks.
	Asking    bool       `json:"asking"`
	Obstacles []Obstacle `json:"obstacles,omitempty"`
}

// Obstacle is one thing that keeps managers from asking for a runner's jobs.
type Obstacle struct {
	Reason   string   `json:"reason"`
	Managers []string `json:"managers"`
}

// addIntake records what keeps one manager from asking for the runner's jobs. With no reason, it asks.
func (e *Explanation) addIntake(runner Runner, manager string, reasons []string) {
	at := slices.IndexFunc(e.Runners, func(listed Intake) bool { return listed.Runner == runner.Name && listed.GitLab == runner.URL })
	if at < 0 {
		at = len(e.Runners)
		e.Runners = append(e.Runners, Intake{Runner: runner.Name, GitLab: runner.URL})
	}
	intake := &e.Runners[at]
	intake.Asking = intake.Asking || len(reasons) == 0
	for _, reason := range reasons {
		if same := slices.IndexFunc(intake.Obstacles, func(listed Obstacle) bool { return listed.Reason == reason }); same >= 0 {
			intake.Obstacles[same].Managers = append(intake.Obstacles[same].Managers, manager)
		} else {
			intake.Obstacles = append(intake.Obstacles, Obstacle{Reason: reason, Managers: []string{manager}})
		}
	}
}

// obstacles returns all that keeps the report's one manager from asking for the runner's jobs. Lifting only some of them does not help.
func (r Report) obstacles(runner Runner) (reasons []string) {
	switch phase := r.Managers[0].Phase; {
	case phase != Running:
		return []string{"the manager is " + string(phase)}
	case runner.Trouble == IsStarting:
		return []string{IsStarting}
	case runner.Trouble != "":
		return []string{"it is not working: " + runner.Trouble}
	}
	if r.JobCount() >= r.Concurrent {
		reasons = append(reasons, fmt.Sprintf("concurrent = %d is reached", r.Concurrent))
	}
	if runner.Limit > 0 && len(runner.Jobs) >= runner.Limit {
		reasons = append(reasons, fmt.Sprintf("the runner's limit = %d is reached", runner.Limit))
	}
	if len(runner.Cells) == 0 {
		return append(reasons, "it has no cell that can run jobs")
	}
	var inCells []string
	for _, cell := range runner.Cells {
		reason := cell.obstacle()
		if reason == "" {
			return reasons
		}
		if !cell.isOnlyPausedWithItsRunner() {
			inCells = append(inCells, reason)
		}
	}
	if at := slices.IndexFunc(runner.Cells, Cell.isOnlyPausedWithItsRunner); at >= 0 {
		reasons = append(reasons, "it is paused "+runner.Cells[at].Why)
	}
	return append(reasons, inCells...)
}

// isOnlyPausedWithItsRunner reports whether the pause of the whole entry is all that the cell has to say. That is named once for all such cells.
func (c Cell) isOnlyPausedWithItsRunner() bool {
	return c.Pause != nil && c.Pause.Cell == "" && c.Why == c.Pause.Why()
}

// obstacle returns why the cell itself has no room for a job, or "".
func (c Cell) obstacle() string {
	subject := "it"
	if c.Name != "" {
		subject = "cell " + c.Name
	}
	isOpen := c.State == Taking || c.State == Probing || c.State == Full && slices.Contains(limitsReached, c.Why)
	switch {
	case !isOpen && c.Why != "":
		return fmt.Sprintf("%s is %s: %s", subject, c.State.Label(), c.Why)
	case !isOpen:
		return fmt.Sprintf("%s is %s", subject, c.State.Label())
	case c.Limit > 0 && c.Jobs >= c.Limit:
		return fmt.Sprintf("%s has reached its limit = %d", subject, c.Limit)
	case c.Room != nil && *c.Room == 0:
		return subject + " has no room in its quota or pool"
	}
	return ""
}
