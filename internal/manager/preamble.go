package manager

import (
	"bytes"
	"context"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
	"github.com/berth-ci/berth/internal/version"
)

const (
	// preambleTimeout bounds one append to the preamble, which the job waits for.
	preambleTimeout = time.Second
	// preambleRetryInterval is the least time between tries to send the same lines.
	preambleRetryInterval = 5 * time.Second
)

// preamble is the start of a job's log, which the manager writes. The plan has a copy, so the agent sends whatever did not arrive.
//
// The manager appends only where it knows that its own text ends. So once an agent has written, GitLab refuses the manager's appends.
type preamble struct {
	text []byte
	// stored is how much of the text GitLab is known to have.
	stored int64
	// hasOtherWriter is true once GitLab's log is known to have more than this text.
	hasOtherWriter bool
	triedAt        time.Time
}

func (p *preamble) isEmpty() bool { return len(p.text) == 0 }

func (p *preamble) isPending() bool { return !p.hasOtherWriter && p.stored < int64(len(p.text)) }

// setStoredSize records the size of GitLab's log. Each append ends in a line or a section's marker, so any other size is another writer's.
func (p *preamble) setStoredSize(size int64) {
	isOwn := size == 0 || size <= int64(len(p.text)) && joblog.EndsAtRecord(p.text[:size])
	if isOwn {
		p.stored = size
	} else {
		p.hasOtherWriter = true
	}
}

// addToPreambleLocked adds what write writes, after the runner's version and name if it is the first. It sends nothing.
func (j *managedJob) addToPreambleLocked(options joblog.Options, write func(*joblog.Log)) {
	var text bytes.Buffer
	log := joblog.New(&text, options)
	if r := j.runner; j.preamble.isEmpty() {
		log.Printf("Running with berth %s (%s)", version.Release, version.Revision())
		log.Printf("  on %s %s, system ID: %s", r.Name, gitlab.ShortToken(r.Token), r.identity.SystemID)
	}
	write(log)
	j.preamble.text = append(j.preamble.text, text.Bytes()...)
}

// copyPreambleToPlan gives the plan all of the text so far. Only the goroutine that may read the plan calls it.
func (j *managedJob) copyPreambleToPlan() {
	if j.launch != nil && j.launch.plan != nil {
		j.launch.plan.Preamble = j.preamble.text
	}
}

// addExecutorSection adds the lines that say where the job is about to run.
func (j *managedJob) addExecutorSection(plan *job.Plan) {
	j.mu.Lock()
	defer j.mu.Unlock()
	c := j.reservation.cell
	j.addToPreambleLocked(plan.LogOptions(0), func(log *joblog.Log) {
		endSection := log.Section("prepare_executor", `Preparing the "`+c.Runner.Executor+`" executor`)
		if !c.isImplicit() {
			log.Printf("Using cell %s", c.name)
		}
		if plan.Build.Image != "" {
			log.Printf("Using image %s...", plan.Build.Image)
		}
		for _, note := range plan.Notes {
			log.Printf("%s", note)
		}
		for _, warning := range plan.Warnings {
			log.Warnf("%s", warning)
		}
		endSection()
	})
	j.copyPreambleToPlan()
}

// addPreambleLine adds a line. It is sent at once only if the job is placed, so that nothing delays the job's first durable write.
func (j *managedJob) addPreambleLine(line string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.addPreambleLineLocked(line)
	j.copyPreambleToPlan()
	if j.state == jobPlaced {
		j.sendPreambleLocked()
	}
}

// addPreambleLineLocked adds a line. It sends nothing.
func (j *managedJob) addPreambleLineLocked(line string) {
	j.addToPreambleLocked(j.record.LogOptions(), func(log *joblog.Log) { log.Printf("%s", line) })
}

// logDelayLocked sends a line on what the job waits for, unless its agent has the log.
func (j *managedJob) logDelayLocked(line string) {
	if j.state == jobRunning || j.preamble.hasOtherWriter {
		return
	}
	if j.origin == originAdopted || j.launch == nil { // or a warm pod was taken to have started it, and has not
		j.appendLineToAdopted(line)
		return
	}
	j.addPreambleLineLocked(line)
	j.sendPreambleLocked()
}

// appendLineToAdopted makes one brief try to add a line to a log that another manager began.
func (j *managedJob) appendLineToAdopted(line string) {
	var text bytes.Buffer
	joblog.New(&text, j.record.LogOptions()).Printf("%s", line)
	ctx, cancel := context.WithTimeout(j.ctx, preambleTimeout)
	defer cancel()
	size, err := j.appendDespiteRefusals(ctx, 0, nil)
	if err == nil {
		_, err = j.appendDespiteRefusals(ctx, size, text.Bytes())
	}
	if err != nil {
		j.log.Debug("The job's log could not be told why it waits", "error", err)
	}
}

func (j *managedJob) sendPreamble() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.sendPreambleLocked()
}

// retryPreambleLocked sends what an earlier try has not, now and then.
func (j *managedJob) retryPreambleLocked() {
	if j.state != jobRunning && time.Since(j.preamble.triedAt) >= preambleRetryInterval {
		j.sendPreambleLocked()
	}
}

// sendPreambleLocked makes one brief try to send what GitLab lacks.
// A job that has no record in its executor goes to the journal first, so the next manager knows which part of the log is no agent's.
func (j *managedJob) sendPreambleLocked() {
	p := &j.preamble
	if !p.isPending() || j.reservation.cell.isTakenOver(0) {
		return
	}
	p.triedAt = time.Now()
	if j.state != jobPlaced || j.journal != nil {
		isUpdated := j.putInJournalLocked()
		if !isUpdated && j.isInJournal() { // the next manager would take the new lines for an agent's, and fail the job
			return
		}
	}
	ctx, cancel := context.WithTimeout(j.ctx, preambleTimeout)
	defer cancel()
	size, err := j.appendDespiteRefusals(ctx, p.stored, p.text[p.stored:])
	if err != nil {
		j.log.Debug("The log's first lines are left to the agent", "error", err)
		return
	}
	p.setStoredSize(size)
}

// readLogSize asks GitLab how much of the log it has, through an outage.
func (j *managedJob) readLogSize(ctx context.Context) error {
	size, err := j.appendThroughOutage(ctx, 0, nil)
	if err == nil {
		j.preamble.setStoredSize(size)
	}
	return err
}

// completePreamble sends the part of the preamble that GitLab lacks, for a job that has ended without an agent to do so.
// It retries through an outage.
func (j *managedJob) completePreamble() {
	p := &j.preamble
	ctx, cancel := j.contextUntilTokenExpires()
	defer cancel()
	for p.isPending() {
		before := p.stored
		size, err := j.appendThroughOutage(ctx, p.stored, p.text[p.stored:])
		if err != nil || size == before {
			j.log.Debug("The log's first lines could not be sent", "error", err)
			return
		}
		p.setStoredSize(size) // it is short of the end if an earlier append arrived and its reply was lost
	}
}
