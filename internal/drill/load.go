package drill

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

// loadReport is the result of a fleet's drill. Scripts read its JSON, so fields are only ever added.
type loadReport struct {
	Runner string `json:"runner"`
	Passed bool   `json:"passed"`
	Error  string `json:"error,omitempty"`

	Jobs   int `json:"jobs"`
	Failed int `json:"failed"`
	// Peak is the most jobs at once. Budget is the most that the quotas allow, or else the managers' own caps.
	Peak        int    `json:"peak"`
	Budget      int    `json:"budget"`
	BudgetFrom  string `json:"budget_from"`
	RoomAtStart *int   `json:"room_at_start,omitempty"`
	Declines    int    `json:"declines"`
	Rejections  int    `json:"quota_rejections"`

	// A job's wait runs from its acceptance until its checkout begins.
	MedianWait  float64  `json:"median_wait_seconds"`
	LongestWait float64  `json:"longest_wait_seconds"`
	QuotaLag    *float64 `json:"mean_quota_lag_seconds,omitempty"`
	Duration    float64  `json:"duration_seconds"`

	Managers []managerReport `json:"managers"`
	Left     []string        `json:"left_behind,omitempty"`

	firstFailure *gitlabsim.Job
}

type managerReport struct {
	EndReason string `json:"fate,omitempty"`
	// Jobs has the start and the end of each job that it accepted, in seconds from the drill's beginning.
	Jobs []span `json:"jobs"`
}

// span is the start and the end of a job, in seconds from the drill's beginning.
type span [2]float64

func (r loadReport) passed() bool {
	return r.Error == "" && r.Failed == 0 && r.Rejections == 0 && r.Peak <= r.Budget && len(r.Left) == 0
}

// timeline returns the jobs that each manager accepted.
func (f *fleet) timeline() []managerReport {
	managers := make([]managerReport, len(f.all))
	for i, p := range f.all {
		managers[i] = managerReport{EndReason: p.endReason, Jobs: []span{}}
	}
	for _, job := range f.jobs {
		got := job.Snapshot()
		if i := slices.IndexFunc(f.all, func(p *managerProcess) bool { return p.systemID == got.SystemID }); i >= 0 {
			start := got.Accepted.Sub(f.began)
			end := cmp.Or(got.Finished, time.Now()).Sub(f.began)
			managers[i].Jobs = append(managers[i].Jobs, span{start.Seconds(), end.Seconds()})
		}
	}
	return managers
}

func allSpans(managers []managerReport) (spans []span) {
	for _, manager := range managers {
		spans = append(spans, manager.Jobs...)
	}
	return spans
}

// peak returns the most spans that overlap at any moment between from and to.
func peak(spans []span, from, to float64) (most int) {
	type step struct {
		at     float64
		change int
	}
	var steps []step
	for _, s := range spans {
		if s[0] <= to && s[1] > from {
			steps = append(steps, step{s[0], 1}, step{s[1], -1})
		}
	}
	slices.SortFunc(steps, func(a, b step) int { return cmp.Or(cmp.Compare(a.at, b.at), a.change-b.change) })
	now := 0
	for _, s := range steps {
		now += s.change
		most = max(most, now)
	}
	return most
}

func (f *fleet) report() loadReport {
	r := loadReport{Runner: f.entry.Name, Jobs: f.Jobs, RoomAtStart: f.room, Managers: f.timeline(), BudgetFrom: "concurrent"}
	if f.began.IsZero() {
		return r
	}
	r.Duration = time.Since(f.began).Seconds()
	r.Peak = peak(allSpans(r.Managers), 0, r.Duration)
	r.Budget = len(f.all) * min(f.concurrent, cmp.Or(f.entry.Limit, f.concurrent))
	var (
		lags       uint64
		lagSeconds float64
	)
	for _, p := range f.all {
		capacity := p.latestCapacity()
		r.Declines += capacity.Declines
		r.Rejections += capacity.Rejections
		lags += capacity.Lags
		lagSeconds += capacity.LagSeconds
		if capacity.Limit != nil && *capacity.Limit <= r.Budget {
			r.Budget = *capacity.Limit
			r.BudgetFrom = "quota"
		}
	}
	if lags > 0 {
		r.QuotaLag = new(lagSeconds / float64(lags))
	}

	var waits []time.Duration
	for _, job := range f.jobs {
		got := job.Snapshot()
		if got.State != gitlab.Success {
			r.Failed++
		}
		if got.State == gitlab.Failed {
			r.firstFailure = cmp.Or(r.firstFailure, job)
		}
		if began, ok := f.gates.checkoutOf(job); ok {
			waits = append(waits, began.Sub(got.Accepted))
		}
	}
	if len(waits) > 0 {
		r.MedianWait = median(waits).Seconds()
		r.LongestWait = slices.Max(waits).Seconds()
	}
	return r
}

const chartWidth = 60

// chart draws the jobs over time: a row for each manager, and their sum. Each row is scaled to the overall peak.
func chart(managers []managerReport, duration float64) []string {
	levels := []rune(" ▁▂▃▄▅▆▇█")
	top := max(peak(allSpans(managers), 0, duration), 1)
	row := func(name string, spans []span, note string) string {
		var bars strings.Builder
		for column := range chartWidth {
			jobs := peak(spans, duration*float64(column)/chartWidth, duration*float64(column+1)/chartWidth)
			bars.WriteRune(levels[(jobs*(len(levels)-1)+top-1)/top])
		}
		return strings.TrimRight(fmt.Sprintf("  %-3s |%s| %2d %s", name, &bars, peak(spans, 0, duration), note), " ")
	}
	var rows []string
	for i, manager := range managers {
		rows = append(rows, row(fmt.Sprint("m", i+1), manager.Jobs, manager.EndReason))
	}
	return append(rows, row("all", allSpans(managers), ""), fmt.Sprintf("      0%*s", chartWidth+1, fmt.Sprintf("%.0f s", duration)))
}

// showLoad redraws the chart on a terminal. Elsewhere it prints a line for each tenth of the jobs.
func (d *Display) showLoad(f *fleet, p progress, changed bool) {
	line := fmt.Sprintf("  %d queued, %d running, %d ended", f.Jobs-p.running-p.ended, p.running, p.ended)
	if d.terminal != nil {
		d.frame(append(chart(f.timeline(), max(time.Since(f.began).Seconds(), 10)), line))
		return
	}
	tenths := 10 * p.ended / f.Jobs
	if changed && tenths != d.tenths {
		d.tenths = tenths
		d.printf("%s\n", line)
	}
}

// clearFrame removes the last frame, which the report replaces.
func (d *Display) clearFrame() { d.printf("") }

func (d *Display) reportLoad(r loadReport) {
	if r.Duration > 0 {
		d.printf("\nJobs over time, with each manager's peak:\n%s\n\n", strings.Join(chart(r.Managers, r.Duration), "\n"))
		budget := fmt.Sprintf("%d of %d, by %s", r.Peak, r.Budget, r.BudgetFrom)
		if r.RoomAtStart != nil {
			budget += fmt.Sprintf(" (room for %d at the start)", *r.RoomAtStart)
		}
		lag := "not measured"
		if r.QuotaLag != nil {
			lag = formatDuration(fromSeconds(*r.QuotaLag)) + " on average"
		}
		for _, row := range [][2]string{
			{"peak jobs", budget},
			{"declines", fmt.Sprint(r.Declines)},
			{"quota rejections", fmt.Sprint(r.Rejections)},
			{"wait for checkout", fmt.Sprintf("median %s, longest %s", formatDuration(fromSeconds(r.MedianWait)), formatDuration(fromSeconds(r.LongestWait)))},
			{"quota lag", lag},
			{"failed", fmt.Sprintf("%d of %d jobs, in %s", r.Failed, r.Jobs, formatSeconds(fromSeconds(r.Duration)))},
		} {
			d.printf("  %-18s %s\n", row[0], row[1])
		}
	}
	if r.firstFailure != nil {
		d.printf("\n%s\n", d.paint(red, "The first job that failed:"))
		d.printLogTail(r.firstFailure)
	}
	if r.Error != "" {
		d.printf("\n%s %s\n", d.paint(red, "Stopped:"), r.Error)
	}
	d.leftBehind(r.Left)
}

func fromSeconds(count float64) time.Duration { return time.Duration(count * float64(time.Second)) }

func (o *Options) writeJSON(reports []loadReport) error {
	encoder := json.NewEncoder(o.Out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(reports)
}
