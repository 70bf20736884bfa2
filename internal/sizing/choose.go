// Package sizing chooses a job's requests from what earlier runs of it have used. Nothing here does I/O.
//
// A job can forge its report. So a history belongs to one project, and what it leads to stays within the administrator's bounds.
package sizing

import (
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// minSuccesses is how many successful runs it takes to lower a request. A job that fails may have ended before its peak.
const minSuccesses = 3

// Bounds has a range for each resource that is sized, of memory and CPU.
type Bounds map[corev1.ResourceName]Range

// Range is the least and the most that may be requested.
type Range struct{ Min, Max resource.Quantity }

// AtMost returns the part of the range that is within a limit.
func (r Range) AtMost(limit resource.Quantity) Range {
	if r.Max.Cmp(limit) > 0 {
		r.Max = limit
	}
	if r.Min.Cmp(limit) > 0 {
		r.Min = limit
	}
	return r
}

// Choice is what a job is to request.
type Choice struct {
	// Requests lacks the resources that stay as they are.
	Requests corev1.ResourceList
	// Reasons has a line of the job's log for each resource.
	Reasons []string
}

// Exceeds reports whether any request is above the one in the list.
func (c Choice) Exceeds(requests corev1.ResourceList) bool {
	for name, chosen := range c.Requests {
		if chosen.Cmp(requests[name]) > 0 {
			return true
		}
	}
	return false
}

// Choose returns the requests for a job with those recent runs, which would otherwise have the unsized ones.
func Choose(runs []Run, bounds Bounds, unsized corev1.ResourceList) Choice {
	choice := Choice{Requests: corev1.ResourceList{}}
	for _, name := range slices.Sorted(maps.Keys(bounds)) {
		m := measures[name]
		request, reason, isSized := m.choose(runs, bounds[name])
		if !isSized {
			request = unsized[name]
		} else {
			choice.Requests[name] = request
		}
		choice.Reasons = append(choice.Reasons, fmt.Sprintf("Requesting %s of %s: %s", &request, m.name, reason))
	}
	return choice
}

// measure is how one resource is counted, in whole units that are MiB or millicores.
type measure struct {
	name     string
	peakOf   func(Run) int32
	quantity func(units int64) *resource.Quantity
	// canRunOut is true if a job that lacks the resource is killed, and not just slower.
	canRunOut bool
}

var measures = map[corev1.ResourceName]measure{
	corev1.ResourceMemory: {
		name:      "memory",
		peakOf:    func(run Run) int32 { return run.MemoryMiB },
		quantity:  func(units int64) *resource.Quantity { return resource.NewQuantity(units<<20, resource.BinarySI) },
		canRunOut: true,
	},
	corev1.ResourceCPU: {
		name:     "CPU",
		peakOf:   func(run Run) int32 { return run.MilliCPU },
		quantity: func(units int64) *resource.Quantity { return resource.NewMilliQuantity(units, resource.DecimalSI) },
	},
}

// choose returns one resource's request, unless too little is known, and the reason for either.
func (m measure) choose(runs []Run, bounds Range) (_ resource.Quantity, reason string, isSized bool) {
	var (
		peak      int64
		successes int
	)
	for _, run := range slices.Backward(runs) {
		if m.canRunOut && run.End.isShortage() {
			return bounds.Max, fmt.Sprintf("that is the upper bound, since job %d %s", run.JobID, run.End.describe()), true
		}
		peak = max(peak, int64(m.peakOf(run)))
		if run.End == Succeeded && m.peakOf(run) > 0 {
			successes++
		}
	}
	if successes < minSuccesses {
		return resource.Quantity{}, fmt.Sprintf("it is sized after %d successful runs of this job, and there have been %d", minSuccesses, successes), false
	}

	var text strings.Builder
	fmt.Fprintf(&text, "the last %d runs of this job peaked at %s", len(runs), m.quantity(peak))
	request := *m.quantity(roundUp(peak + (peak+3)/4))
	switch {
	case request.Cmp(bounds.Max) > 0:
		request = bounds.Max
		text.WriteString(", and this is the upper bound")
	case request.Cmp(bounds.Min) < 0:
		request = bounds.Min
		text.WriteString(", and this is the lower bound")
	default:
		text.WriteString(", and this is at least a quarter more")
	}
	return request, text.String(), true
}

// roundUp rounds to one of four steps for each doubling, such as 512, 640, 768 and 896. Under a quota, each new size costs a dry run.
func roundUp(units int64) int64 {
	step := int64(1) << max(bits.Len64(uint64(units))-3, 0)
	return (units + step - 1) / step * step
}
