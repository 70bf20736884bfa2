package drill

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

// tailLines is how much of a failed job's log is shown.
const tailLines = 15

// checksReport is the result of one entry's checks.
type checksReport struct {
	// startErr is why no check was tried.
	startErr error
	runs     []*checkRun
	// leftBehind describes what could not be cleaned up.
	leftBehind []string
	took       time.Duration
}

func (r checksReport) count(wanted state) (count int) {
	for _, t := range r.runs {
		if t.status().state == wanted {
			count++
		}
	}
	return count
}

func (r checksReport) passed() bool {
	return r.startErr == nil && r.count(passed)+r.count(skipped) == len(r.runs)
}

func (r checksReport) summary() string {
	parts := []string{fmt.Sprintf("%d passed", r.count(passed))}
	for _, part := range []struct {
		state state
		word  string
	}{{failed, "failed"}, {skipped, "skipped"}, {waiting, "not tried"}} {
		if count := r.count(part.state); count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count, part.word))
		}
	}
	return strings.Join(parts, ", ") + " in " + formatSeconds(r.took)
}

// timings returns how long the jobs of the passed checks were queued, and how long they ran, by the simulator's clock.
func (r checksReport) timings() (pickups, durations []time.Duration) {
	for _, t := range r.runs {
		if t.status().state != passed {
			continue
		}
		for _, job := range t.jobs {
			got := job.Snapshot()
			pickups = append(pickups, got.Accepted.Sub(got.Queued))
			if !t.excludeFromTimings {
				durations = append(durations, got.Finished.Sub(got.Accepted))
			}
		}
	}
	return pickups, durations
}

func (d *Display) report(f checksReport, wasInterrupted bool) {
	switch {
	case wasInterrupted:
	case f.startErr != nil:
		d.printf("\n%s %v\n", d.paint(red, "Cannot start:"), f.startErr)
	default:
		for _, t := range f.runs {
			d.printFailure(t)
		}
		colour := red
		if f.passed() {
			colour = green
		}
		d.printf("\n%s\n", d.paint(colour, f.summary()))
		pickups, durations := f.timings()
		d.printTimings("pickup", pickups)
		d.printTimings("accept to result", durations)
	}
	d.leftBehind(f.leftBehind)
}

// leftBehind prints what could not be cleaned up.
func (d *Display) leftBehind(things []string) {
	for _, thing := range things {
		d.printf("%s %s\n", d.paint(yellow, "Left behind:"), thing)
	}
	d.printf("\n")
}

func (d *Display) printLogTail(job *gitlabsim.Job) {
	lines := job.Snapshot().Lines()
	for _, line := range lines[max(len(lines)-tailLines, 0):] {
		d.printf("  %s %s\n", d.paint(faint, "|"), line[strings.LastIndexByte(line, '\r')+1:])
	}
}

func (d *Display) printFailure(t *checkRun) {
	if status := t.status(); status.state == failed {
		d.printf("\n%s %s\n", d.paint(red, t.name+" failed:"), status.detail)
		if len(t.jobs) > 0 {
			d.printLogTail(t.jobs[len(t.jobs)-1])
		}
	}
	if t.advice != "" {
		d.printf("\n%s\n", t.advice)
	}
}

func (d *Display) printTimings(name string, times []time.Duration) {
	if len(times) > 0 {
		d.printf("  %-16s  median %7s, slowest %7s\n", name, formatDuration(median(times)), formatDuration(slices.Max(times)))
	}
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return (times[(len(times)-1)/2] + times[len(times)/2]) / 2
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

func (d *Display) nextSteps(configPath string, fromYAML bool) {
	if fromYAML {
		d.printf("Next, install it with helm or kubectl, and run `berth check --live` in a manager's pod.\n")
		return
	}
	if configPath != "" {
		if !plainWord.MatchString(configPath) {
			configPath = script.Quote(configPath)
		}
		d.printf("Next, take jobs from your GitLab:\n  berth run --config %s\nAn entry with no token yet needs `berth register` first.\n", configPath)
		return
	}
	d.printf("Next, take jobs from your GitLab. Create a runner there (Settings > CI/CD > Runners), then:\n  berth register\n  berth run\n")
}

func formatSeconds(d time.Duration) string { return fmt.Sprintf("%.1f s", d.Seconds()) }

func formatDuration(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%d ms", d.Round(time.Millisecond).Milliseconds())
	}
	return formatSeconds(d)
}
