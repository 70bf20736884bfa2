package tracing

import (
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/status"
)

// span is one part of a job's trace.
type span struct {
	name       string
	start, end time.Time
	attributes []attribute.KeyValue
	// failure is why this part has failed, or empty.
	failure  job.Cause
	children []span
}

// phaseNames are the spans for the states before a job runs. They are the phases that the status shows.
var phaseNames = map[status.JobState]status.JobPhase{
	status.StateAccepted:  status.JobPlanning,
	status.StateRecovered: status.JobPlanning,
	status.StateAssigned:  status.JobPlanning,
	status.StatePlanned:   status.JobPlacing,
	status.StateNeverRan:  status.JobPlacing,
	status.StatePlaced:    status.JobStarting,
}

// jobSpan returns the whole trace of a job that has ended.
func jobSpan(ended status.JobDetail) span {
	root := span{name: "job", start: ended.Accepted, end: ended.Ended, attributes: jobAttributes(ended)}
	if ended.HasFailed() {
		root.failure = ended.Failure.Cause
	}
	if queued := ended.Timeline.Queued(); queued > 0 {
		root.start = ended.Accepted.Add(-queued)
		root.children = append(root.children, span{name: "queue", start: root.start, end: ended.Accepted})
	}
	running, hasRun := runningSpan(ended)
	if !ended.WasAdopted() { // otherwise only the manager that has gone knew these
		root.children = append(root.children, phaseSpans(ended.Timeline, running.start)...)
	}
	if hasRun {
		root.children = append(root.children, running)
	}
	return root
}

// phaseSpans returns a span for each phase until the job ran, with its waits. A job that was placed again has each try's.
func phaseSpans(timeline status.Timeline, until time.Time) (phases []span) {
	for i, change := range timeline.States {
		name, isPhase := phaseNames[change.State]
		if !isPhase || i+1 == len(timeline.States) || change.At.After(until) {
			continue
		}
		next := timeline.States[i+1]
		if len(phases) == 0 || phases[len(phases)-1].name != string(name) || phases[len(phases)-1].failure != "" {
			phases = append(phases, span{name: string(name), start: change.At})
		}
		phase := &phases[len(phases)-1]
		phase.end = earlier(next.At, until)
		phase.failure = next.Cause
		phase.attributes = placeAttributes(change.Cell, next.Node)
	}
	for _, wait := range timeline.Waits {
		if phase := lastBegunBy(phases, wait.Began); phase != nil {
			phase.children = append(phase.children, waitSpan(wait))
		}
	}
	return phases
}

func lastBegunBy(spans []span, at time.Time) (found *span) {
	for i := range spans {
		if !spans[i].start.After(at) {
			found = &spans[i]
		}
	}
	return found
}

func waitSpan(wait status.Wait) span {
	return span{
		name:       "wait",
		start:      wait.Began,
		end:        wait.Ended,
		attributes: withoutZeros(attribute.String("berth.wait.for", wait.For), attribute.String("berth.wait.detail", wait.Detail)),
	}
}

// runningSpan returns the time in which the job ran, with its stages. For a job that never did, it begins at the job's end.
//
// The agent reports only how long each stage took, so they are laid end to end. A job can forge that, and they are cut at its end.
func runningSpan(ended status.JobDetail) (running span, hasRun bool) {
	var stagesTook time.Duration
	for _, stage := range ended.Stages {
		stagesTook += stage.Duration()
	}
	// The manager sees a start somewhat after it has happened.
	took := min(max(ended.RunTime(), stagesTook), ended.Duration())
	running = span{
		name:       string(status.JobRunning),
		start:      ended.Ended.Add(-took),
		end:        ended.Ended,
		attributes: placeAttributes(ended.Cell, ended.Node),
	}
	start := running.start
	for _, stage := range ended.Stages {
		end := earlier(start.Add(stage.Duration()), running.end)
		running.children = append(running.children, span{name: stage.Name, start: start, end: end})
		start = end
	}
	return running, took > 0
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
