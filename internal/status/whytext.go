package status

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/job"
)

// This file puts an Explanation into sentences.

// sentences collects lines for a terminal.
type sentences struct{ strings.Builder }

func (s *sentences) linef(format string, args ...any) {
	s.WriteString(Printable(fmt.Sprintf(format, args...)) + "\n")
}

func (s *sentences) paragraph() { s.WriteString("\n") }

// WriteExplanation writes the explanation for a terminal.
func WriteExplanation(out io.Writer, e Explanation) error {
	var s sentences
	if len(e.Jobs) == 0 {
		s.unknownJob(e)
	}
	for i, detail := range e.Jobs {
		if i > 0 {
			s.paragraph()
			s.linef("Another GitLab has a job with the same id.")
		}
		s.knownJob(detail, e.Time)
	}
	_, err := io.WriteString(out, s.String())
	return err
}

func (s *sentences) knownJob(d JobDetail, now time.Time) {
	s.linef("Job %d (%s, in %s) %s.", d.ID, cmp.Or(d.Name, "unnamed"), d.Project, d.headline(now))
	if d.URL != "" {
		s.linef("%s", d.URL)
	}
	s.paragraph()
	s.reason(d)
	s.place(d)
	s.sizeAndUse(d)
	s.paragraph()
	if len(d.Timeline.States) == 0 {
		s.linef("Its manager has no timeline of it.")
		return
	}
	s.timeline(d, now)
}

func (d JobDetail) headline(now time.Time) string {
	ago := func(at time.Time) string { return formatSpan(now.Sub(at)) + " ago" }
	switch {
	case d.HasFailed():
		return "failed " + ago(d.Ended)
	case d.Failure != nil:
		return "was canceled " + ago(d.Ended)
	case d.HasEnded():
		return "succeeded " + ago(d.Ended)
	case d.Running:
		return "is running. It was accepted " + ago(d.Accepted)
	}
	return "has not started yet. It was accepted " + ago(d.Accepted)
}

// failureSentences explain the causes. They hold nothing that a job has said, since the status needs no login.
var failureSentences = map[job.Cause]string{
	job.CauseScript:         "Its script, or a step around it such as the checkout, has failed.",
	job.CauseOutOfMemory:    "It ran out of memory. Give it a higher memory limit or request, or make it use less.",
	job.CauseTimeout:        "It ran for longer than its timeout allows.",
	job.CauseConfiguration:  "It asks for something that is not valid, or that the runner's config does not allow.",
	job.CauseImage:          "An image that it names does not exist, or it has no right to pull that.",
	job.CauseManagerStopped: "Its manager was stopped, and no other could take the job over.",
	job.CauseRegistry:       "An image could not be pulled, because the registry or the way to it has failed.",
	job.CauseNoCapacity:     "It ran out of time while it waited for room in a quota, a pool or a limit.",
	job.CauseRefused:        "The cluster refused to create its pod.",
	job.CauseUnschedulable:  "No node could take its pod in time.",
	job.CauseStartTimeout:   "It did not start in the time that is allowed.",
	job.CauseEvicted:        "Its pod was evicted from its node.",
	job.CausePreempted:      "Its pod or machine was preempted.",
	job.CauseNodeLost:       "Its node or machine was lost.",
	job.CauseDeleted:        "Something other than its manager deleted its pod or container.",
	job.CauseNoRoute:        "It could not reach GitLab from where it ran.",
	job.CauseSystem:         "The runner, or a service that the job depends on, has failed.",
}

// phaseSentences say what a job is doing that has not started, and has given no reason.
var phaseSentences = map[JobPhase]string{
	JobPlanning: "Its manager is fetching its secrets and signing its caches' URLs.",
	JobPlacing:  "Its manager is creating its pod, containers or process.",
	JobStarting: "It is being scheduled, or its images are being pulled.",
}

// reason says why the job waits, or why it has failed.
func (s *sentences) reason(d JobDetail) {
	switch {
	case d.HasFailed():
		s.linef("%s", cmp.Or(failureSentences[d.Failure.Cause], "The cause is "+string(d.Failure.Cause)+"."))
		if d.Failure.ExitCode != 0 {
			s.linef("The exit code was %d.", d.Failure.ExitCode)
		}
		if waits := d.Timeline.Waits; len(waits) > 0 && d.RunTime() == 0 {
			s.linef("It was not seen to start. It last waited for %s", withFullStop(waits[len(waits)-1].reason()))
		}
		if d.Failure.System {
			s.linef("That is not the job's fault, so a retry may pass.")
		}
		s.linef("The end of its log in GitLab has the full message.")
	case d.HasEnded(), d.Running:
	case d.Waiting != "":
		s.linef("It is waiting for %s", withFullStop(d.Waiting))
	case phaseSentences[d.Phase] != "":
		s.linef("%s", phaseSentences[d.Phase])
	}
}

func withFullStop(text string) string { return strings.TrimSuffix(text, ".") + "." }

func (w Wait) reason() string { return job.Delay{For: w.For, Detail: w.Detail}.String() }

func (s *sentences) place(d JobDetail) {
	verb := "is"
	if d.HasEnded() {
		verb = "was"
	}
	s.linef("It %s with runner %s on manager %s%s.", verb, d.Runner, d.Manager, inCellOnNode(d.Cell, d.Node))
}

// inCellOnNode returns a suffix such as ", in cell a, on node b".
func inCellOnNode(cell, node string) (text string) {
	if cell != "" {
		text += ", in cell " + cell
	}
	if node != "" {
		text += ", on node " + node
	}
	return text
}

func (s *sentences) sizeAndUse(d JobDetail) {
	switch {
	case d.Requests != Size{}:
		s.linef("Its size is %s, of which the build container requests %s.", d.Size, d.Requests)
	case d.Size != Size{}:
		s.linef("Its size is %s.", d.Size)
	}
	switch {
	case d.Peaks != Size{}:
		s.linef("The build container peaked at %s.", d.Peaks)
	case d.HasEnded() && d.RunTime() > 0:
		s.linef("Its use of CPU and memory was not measured.")
	case !d.HasEnded() && d.Size != Size{}:
		s.linef("What it uses is known once it has ended.")
	}
	if d.OutOfMemory && (d.Failure == nil || d.Failure.Cause != job.CauseOutOfMemory) {
		s.linef("One of its processes was killed for lack of memory, so it needed more than it had.")
	}
}

// stateSentences are the lines of a timeline.
var stateSentences = map[JobState]string{
	StateAccepted:  "Accepted from GitLab",
	StateAdopted:   "Adopted from another manager, whose part of the timeline is not known",
	StateRecovered: "Recovered from the journal, where another manager's part of the timeline is not kept",
	StateAssigned:  "Got a slot",
	StatePlanned:   "Ready to be placed",
	StatePlaced:    "Placed",
	StateRunning:   "Seen running",
	StateNeverRan:  "Stopped before any of its code ran",
	StateEnded:     "Ended",
}

func (s *sentences) timeline(d JobDetail, now time.Time) {
	type line struct {
		at   time.Time
		text string
	}
	var lines []line
	if queued := d.Timeline.Queued(); queued > 0 {
		lines = append(lines, line{d.Accepted.Add(-queued), "Queued in GitLab for " + formatSpan(queued)})
	}
	var cell string
	for _, change := range d.Timeline.States {
		text := cmp.Or(stateSentences[change.State], string(change.State))
		if change.Cause != "" {
			text += " (" + string(change.Cause) + ")"
		}
		if change.Cell != cell {
			cell = change.Cell
			text += inCellOnNode(cell, "")
		}
		lines = append(lines, line{change.At, text + inCellOnNode("", change.Node)})
	}
	for _, wait := range d.Timeline.Waits {
		text := fmt.Sprintf("Waited %s for %s", formatSpan(wait.Ended.Sub(wait.Began)), wait.reason())
		if wait.Ended.IsZero() {
			text = fmt.Sprintf("Has waited %s so far for %s", formatSpan(now.Sub(wait.Began)), wait.reason())
		}
		lines = append(lines, line{wait.Began, text})
	}
	slices.SortStableFunc(lines, func(a, b line) int { return a.at.Compare(b.at) })

	s.linef("Timeline, from %s (UTC):", lines[0].at.UTC().Format(time.DateOnly))
	for _, each := range lines {
		s.linef("  %s  %s", each.at.UTC().Format(time.TimeOnly), each.text)
	}
	if d.Timeline.Omitted > 0 {
		s.linef("  Entries that were left out of the middle: %d", d.Timeline.Omitted)
	}
	if len(d.Stages) > 0 {
		s.paragraph()
		s.linef("Stages:")
	}
	for _, stage := range d.Stages {
		s.linef("  %-19s %s", stage.Name, formatSpan(stage.Duration()))
	}
}

// formatSpan writes a duration to the second, or a short one to the millisecond.
func formatSpan(span time.Duration) string {
	if span < time.Second {
		return max(span, 0).Round(time.Millisecond).String()
	}
	return span.Round(time.Second).String()
}

func (s *sentences) unknownJob(e Explanation) {
	s.whoWasAsked(e)
	s.linef("No manager that answered knows job %d. It may have ended before they remember, be with another manager or runner, or be pending.", e.ID)
	s.paragraph()
	s.linef("If GitLab shows it as pending:")
	if e.UnknownHost != "" {
		s.linef("No runner here is set up for %s, unless it knows that GitLab by another name.", e.UnknownHost)
	}
	if len(e.Runners) == 0 {
		s.linef("The managers have no runner yet.")
	}
	for _, intake := range e.Runners {
		s.intake(intake, len(e.Managers) > 1)
	}
	if slices.ContainsFunc(e.Runners, func(intake Intake) bool { return intake.Asking }) {
		s.paragraph()
		s.linef("GitLab offers a job to a runner only if all of this holds. Check it on the runner's page there:")
		s.linef("  - The runner has every tag of the job, or runs untagged jobs if the job has none.")
		s.linef("  - The runner is not set to protected, unless the job's branch or tag is protected.")
		s.linef("  - The runner is not paused in GitLab, and is available to the job's project.")
		s.linef("  - The job is pending, and does not wait for an earlier job, a resource group or a manual start.")
	}
}

// whoWasAsked says how much it means that no manager knows a job.
func (s *sentences) whoWasAsked(e Explanation) {
	s.linef("Asked %s. Answers came from: %s.", countManagers(len(e.Managers)+e.Unanswered), strings.Join(e.Managers, ", "))
	if e.Unanswered > 0 {
		s.linef("The job may be with the %s that did not answer.", countManagers(e.Unanswered))
	}
	if since := e.RememberedSince; !since.IsZero() {
		s.linef("Ended jobs are remembered back to %s UTC (%s ago). A restart or a rollout forgets them.",
			since.UTC().Format(time.DateTime), formatSpan(e.Time.Sub(since)))
	}
	if len(e.WithoutHistory) > 0 {
		s.linef("Managers that are starting or of an earlier release remember only recent failures: %s.", strings.Join(e.WithoutHistory, ", "))
	}
}

func (s *sentences) intake(intake Intake, namesManagers bool) {
	if intake.Asking {
		s.linef("Runner %s is asking %s for jobs.", intake.Runner, intake.GitLab)
		return
	}
	s.linef("Runner %s is not asking %s for jobs:", intake.Runner, intake.GitLab)
	for _, obstacle := range intake.Obstacles {
		if namesManagers {
			s.linef("  - %s (on %s)", obstacle.Reason, strings.Join(obstacle.Managers, ", "))
		} else {
			s.linef("  - %s", obstacle.Reason)
		}
	}
}
