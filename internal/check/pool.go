package check

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/vm"
	"github.com/berth-ci/berth/internal/schedule"
)

const (
	// largeIdleCount is the idle count above which a note is given. Even the largest fleets need no more.
	largeIdleCount = 40
	// churn is the share of single-use machines that are coming or going at full load.
	churn = 0.08
)

func (e entry) poolTable() any {
	if e.runner.Executor == config.ExecutorMachine {
		return &e.runner.Machine
	}
	return &e.runner.Autoscaler
}

// policyField returns where the policy at that position is written.
func (e entry) policyField(position int) any {
	switch {
	case e.runner.Executor != config.ExecutorMachine:
		return &e.runner.Autoscaler.Policies[position]
	case position == 0:
		return &e.runner.Machine
	}
	return &e.runner.Machine.Periods[position-1]
}

func (e entry) adviseOnPool() {
	if e.runner.Executor == config.ExecutorMachine {
		e.Add(&e.runner.Executor, config.SeverityInfo, CodeMachineStore, "keep docker-machine's store ($MACHINE_STORAGE_PATH, or ~/.docker/machine) on a persistent volume: "+
			"it is the only record of the machines and their keys, and a manager without it leaves them running for ever")
	}
	written := e.runner.PoolPolicies()
	policies, err := schedule.NewPolicies(written)
	if err != nil || !e.IsUsable(e.poolTable()) {
		return
	}
	applies, shrinks := policies.Reach(time.Now())
	most := 0
	for position, policy := range written {
		field := e.policyField(position)
		switch {
		case !applies[position] && (!policy.DockerMachine || position > 0):
			e.warn(field, CodePolicyNeverApplies, "this never applies: its periods match no time in the next year, or a later policy covers them all. The last match wins, so put the general one first")
		case !applies[position]:
		case policy.Preemptive && policy.IdleCount == 0:
			e.warn(field, config.CodeNoEffect, "with preemptive_mode and no idle_count no machine is made, so no job is asked for; set idle_count, or remove preemptive_mode")
		case policy.IdleTime >= 24*time.Hour:
			e.warn(field, CodeNeverScalesDown, "an idle time of %s outlasts every night, so the pool stays at its daily peak; use minutes", policy.IdleTime)
		}
		if applies[position] {
			most = max(most, policy.IdleCount, policy.ScaleFactorLimit)
		}
	}
	if !shrinks {
		e.warn(e.policyField(len(written)-1), CodeNeverScalesDown,
			"the pool never scales down to nothing: idle machines are paid for at night and on weekends too. If that is not meant, give the policy periods; `berth explain` shows the week")
	}
	e.adviseOnCap(most)
}

// adviseOnCap compares the pool's cap with concurrent, and with idle, the most idle slots that any policy asks for.
func (e entry) adviseOnCap(idle int) {
	limits := vm.LimitsOf(e.runner)
	capField := &e.runner.Autoscaler.MaxInstances
	if e.runner.Executor == config.ExecutorMachine {
		capField = &e.runner.Limit
	}
	slots := limits.MaxMachines * limits.Capacity
	jobs := e.Config.Concurrent
	if slots > 0 && idle >= slots && slots > 1 {
		e.warn(capField, CodeNeverScalesDown, "the idle count of %d fills all of this cap, so the pool never scales down while that policy applies; lower the one or raise the other", idle)
	}
	if e.runner.Executor != config.ExecutorMachine {
		return
	}
	if idle > largeIdleCount {
		e.Add(&e.runner.Machine.IdleCount, config.SeverityInfo, CodeLargeIdleCount, "%d idle machines cost much and gain little: %d are plenty even for a large fleet", idle, largeIdleCount)
	}
	// With other entries, concurrent says nothing of this one's share.
	if limits.MaxUses == 0 || slots == 0 || e.Template || len(entriesOf(e.Review)) > 1 && slots < jobs {
		return
	}
	if needed := jobs + int(float64(jobs)*churn/float64(limits.MaxUses)); slots < needed {
		e.warn(capField, CodeTightLimit, "this also counts the machines that are being made and deleted, so it never lets %d jobs run at once (concurrent); use %d or more", jobs, needed)
	}
}

// explainPool draws the machines that stay idle in each hour of the week that holds now, when there are no jobs.
func (e entry) explainPool(out io.Writer, now time.Time) error {
	written := e.runner.PoolPolicies()
	limits := vm.LimitsOf(e.runner)
	policies, err := schedule.NewPolicies(written)
	if err != nil {
		return err
	}
	now = now.In(policies.Zone())
	daysSinceMonday := (int(now.Weekday()) + 6) % 7
	monday := time.Date(now.Year(), now.Month(), now.Day()-daysSinceMonday, 0, 0, 0, 0, now.Location())
	var (
		peaks        [7][24]int
		minutes, top int
	)
	for moment := monday; moment.Before(monday.AddDate(0, 0, 7)); moment = moment.Add(time.Minute) {
		policy, _ := policies.At(moment)
		machines := limits.MachinesFor(policy.IdleCount)
		peak := &peaks[(moment.Weekday()+6)%7][moment.Hour()]
		*peak = max(*peak, machines)
		top = max(top, machines)
		minutes += machines
	}

	var text strings.Builder
	fmt.Fprintf(&text, "Idle machines of %s while there are no jobs, in the week of %s (%s)\n\n     0     6     12    18\n",
		oneLine(e.Redactor().Replace(cmp.Or(e.runner.Title(), "the entry"))), monday.Format(time.DateOnly), monday.Location())
	bars := []rune("·▁▂▃▄▅▆▇█")
	for day, hours := range peaks {
		fmt.Fprintf(&text, "%.3s  ", time.Weekday((day+1)%7))
		for _, machines := range hours {
			height := 0
			if top > 0 {
				height = (machines*(len(bars)-1) + top - 1) / top // rounded up, so that one machine shows
			}
			text.WriteRune(bars[height])
		}
		fmt.Fprintf(&text, "  up to %d\n", slices.Max(hours[:]))
	}
	machineHours := math.Round(float64(minutes)/6) / 10 // to one decimal place
	fmt.Fprintf(&text, "\n%s idle machine-hours a week\n", strconv.FormatFloat(machineHours, 'f', -1, 64))
	_, err = io.WriteString(out, text.String())
	return err
}
