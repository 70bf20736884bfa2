package status

import (
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/job"
)

const (
	// maxTimelineEntries bounds a timeline's states, and its waits. The first half of them stay, and the rest are the latest.
	maxTimelineEntries = 24
	// maxWaitDetail bounds the Detail of a wait, in bytes.
	maxWaitDetail = 500
)

// Timeline is what one manager has seen of a job's progress. Both lists are oldest first.
type Timeline struct {
	// QueueSeconds is how long the job was queued in GitLab before it was accepted. It is 0 if that is not known, as for an adopted job.
	QueueSeconds float64 `json:"queue_seconds,omitempty"`
	// States begins with StateAccepted. Each lasts until the next.
	States []StateChange `json:"states"`
	Waits  []Wait        `json:"waits,omitempty"`
	// Omitted counts the entries that were dropped from the middle of the lists.
	Omitted int `json:"omitted,omitempty"`
}

// JobState is a state in a job's timeline.
type JobState string

// The states.
const (
	// StateAccepted begins when GitLab gives the job to a manager, which need not be this one.
	StateAccepted JobState = "accepted"
	// StateAdopted begins when this manager takes over a job that another has placed. What happened before that is not known.
	StateAdopted JobState = "adopted"
	// StateRecovered begins when this manager takes over a job from a journal.
	StateRecovered JobState = "recovered"
	// StateAssigned has a slot, a cell and its secrets.
	StateAssigned JobState = "assigned"
	// StatePlanned includes any wait for quota or a machine.
	StatePlanned JobState = "planned"
	// StatePlaced includes scheduling, and pulling images.
	StatePlaced JobState = "placed"
	// StateRunning is missing if the job was over before its manager saw it run.
	StateRunning JobState = "running"
	// StateNeverRan follows a try that has failed before any of the job's code ran. Another try may come next.
	StateNeverRan JobState = "never_ran"
	StateEnded    JobState = "ended"
)

// StateChange is a job's entry into a state.
type StateChange struct {
	State JobState  `json:"state"`
	At    time.Time `json:"at"`
	Cell  string    `json:"cell,omitempty"`
	Node  string    `json:"node,omitempty"`
	// Cause is why the try has failed, for StateNeverRan.
	Cause job.Cause `json:"cause,omitempty"`
}

// Wait is a span of time in which one reason kept a job from starting.
type Wait struct {
	// For completes "waiting for". Detail says more, with the job's secrets masked.
	For    string `json:"for"`
	Detail string `json:"detail,omitempty"`
	Cell   string `json:"cell,omitempty"`
	// Began is when the manager was told the reason, which can be a few seconds into the wait. Ended is zero while the wait lasts.
	Began time.Time `json:"began"`
	Ended time.Time `json:"ended,omitzero"`
}

// Enter records a change of state, unless the job is in that state and cell already. The end of a try or of the job ends any wait.
func (t *Timeline) Enter(change StateChange) {
	if last := len(t.States) - 1; last >= 0 && t.States[last].State == change.State && t.States[last].Cell == change.Cell {
		return
	}
	if change.State == StateNeverRan || change.State == StateEnded {
		t.endWait(change.At)
	}
	t.States = appendBounded(t.States, change, &t.Omitted)
}

// SetDelay records what the job waits for from now on, or with the zero delay that it waits no more.
// A reason in which only numbers have changed is still the same wait.
func (t *Timeline) SetDelay(delay job.Delay, cell string, now time.Time) {
	detail := Shorten(delay.Detail, maxWaitDetail)
	if open := t.openWait(); open != nil && open.For == delay.For && open.Cell == cell && job.SameButForNumbers(open.Detail, detail) {
		open.Detail = detail
		return
	}
	t.endWait(now)
	if !delay.IsZero() {
		t.Waits = appendBounded(t.Waits, Wait{For: delay.For, Detail: detail, Cell: cell, Began: now}, &t.Omitted)
	}
}

// IsWaiting reports whether a wait has begun and not ended.
func (t *Timeline) IsWaiting() bool { return t.openWait() != nil }

func (t *Timeline) openWait() *Wait {
	if last := len(t.Waits) - 1; last >= 0 && t.Waits[last].Ended.IsZero() {
		return &t.Waits[last]
	}
	return nil
}

func (t *Timeline) endWait(now time.Time) {
	if open := t.openWait(); open != nil {
		open.Ended = now
	}
}

func appendBounded[T any](list []T, entry T, omitted *int) []T {
	if len(list) == maxTimelineEntries {
		list = slices.Delete(list, maxTimelineEntries/2, maxTimelineEntries/2+1)
		*omitted++
	}
	return append(list, entry)
}

// Clone returns a copy that later changes do not affect.
func (t *Timeline) Clone() Timeline {
	clone := *t
	clone.States = slices.Clone(t.States)
	clone.Waits = slices.Clone(t.Waits)
	return clone
}

// LastEntered returns when the job last entered the state, or the zero time if it never has.
func (t *Timeline) LastEntered(state JobState) time.Time {
	for _, change := range slices.Backward(t.States) {
		if change.State == state {
			return change.At
		}
	}
	return time.Time{}
}

// lastBeforeEnd returns the state that the job is in, or from which it has ended.
func (t *Timeline) lastBeforeEnd() StateChange {
	for _, change := range slices.Backward(t.States) {
		if change.State != StateEnded {
			return change
		}
	}
	return StateChange{}
}

// Queued returns QueueSeconds as a duration.
func (t *Timeline) Queued() time.Duration { return fromSeconds(t.QueueSeconds) }

// fromSeconds converts seconds that come from outside. What is negative or absurd does not overflow.
func fromSeconds(seconds float64) time.Duration {
	const century = 100 * 365 * 24 * 60 * 60
	return time.Duration(min(max(seconds, 0), century) * float64(time.Second))
}
