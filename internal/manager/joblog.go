package manager

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
	"github.com/berth-ci/berth/internal/version"
)

// This file writes to a job's log in GitLab, which the API calls its trace. The manager may do so only while no agent can.

const (
	// preambleTimeout bounds one append to the preamble. It is short because only this process knows of a job that is not placed.
	preambleTimeout = time.Second
	// maxRefusedAppends is how often an append is sent that a proxy or firewall refuses.
	maxRefusedAppends = 3
	// maxAppendConflicts is how often an append may find that the log has grown meanwhile.
	maxAppendConflicts = 6
)

// preamble is the start of a job's log, which the manager writes. The plan has a copy, so the agent sends whatever did not arrive.
type preamble struct {
	text []byte
	// stored is how much of the text GitLab is known to have.
	stored int64
}

func (p *preamble) isEmpty() bool { return len(p.text) == 0 }

// addToPreamble adds text to the preamble and to the plan's copy, and makes one brief try to send it.
func (j *managedJob) addToPreamble(text []byte) {
	p := &j.launch.preamble
	p.text = append(p.text, text...)
	j.launch.plan.Preamble = p.text
	ctx, cancel := context.WithTimeout(j.ctx, preambleTimeout)
	defer cancel()
	size, err := j.appendDespiteRefusals(ctx, p.stored, p.text[p.stored:])
	if err != nil {
		j.log.Debug("The log's first lines are left to the agent", "error", err)
		return
	}
	p.stored = min(size, int64(len(p.text)))
}

func (j *managedJob) addPreambleLine(line string) {
	var text bytes.Buffer
	joblog.New(&text, j.launch.plan.Record.LogOptions()).Printf("%s", line)
	j.addToPreamble(text.Bytes())
}

// completePreamble sends the part of the preamble that GitLab lacks, for a job that has ended without an agent to do so.
// It retries through an outage.
func (j *managedJob) completePreamble() {
	p := &j.launch.preamble
	if p.isEmpty() { // the job was never planned
		p.text = j.runner.firstLines(&job.Plan{Record: j.record}, j.reservation.cell, true)
	}
	ctx, cancel := j.contextUntilTokenExpires()
	defer cancel()
	for p.stored < int64(len(p.text)) {
		size, err := j.appendThroughOutage(ctx, p.stored, p.text[p.stored:])
		if err != nil || size <= p.stored {
			j.log.Debug("The log's first lines could not be sent", "error", err)
			return
		}
		p.stored = size // it is short of the end if an earlier append arrived and its reply was lost
	}
}

// firstLines returns the lines that say where a job is about to run. withVersion puts the runner's version and name before them.
func (r *runner) firstLines(plan *job.Plan, c *cell, withVersion bool) []byte {
	var text bytes.Buffer
	log := joblog.New(&text, plan.LogOptions(0))
	if withVersion {
		log.Printf("Running with berth %s (%s)", version.Release, version.Revision())
		log.Printf("  on %s %s, system ID: %s", r.Name, gitlab.ShortToken(r.Token), r.identity.SystemID)
	}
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
	return text.Bytes()
}

// appendToLog adds text at the end of the log of a job that has ended. It retries through an outage.
func (j *managedJob) appendToLog(text []byte) {
	ctx, cancel := j.contextUntilTokenExpires()
	defer cancel()
	err := j.appendAtEnd(ctx, text)
	if err != nil && !gitlab.Ended(err) {
		j.log.Warn("Job's log could not be added to", "error", err)
	}
}

// appendAtEnd asks for the log's size, and appends there. It tries again if the log has grown, as it does when an agent's last append arrives late.
func (j *managedJob) appendAtEnd(ctx context.Context, text []byte) error {
	offset, err := j.appendThroughOutage(ctx, 0, nil)
	if err != nil {
		return err
	}
	for range maxAppendConflicts {
		size, err := j.appendThroughOutage(ctx, offset, text)
		if err != nil || size == offset+int64(len(text)) {
			return err
		}
		offset = size
	}
	return errors.New("something else keeps writing to it")
}

// appendThroughOutage is appendDespiteRefusals, repeated for as long as GitLab is down.
func (j *managedJob) appendThroughOutage(ctx context.Context, offset int64, text []byte) (size int64, err error) {
	err = backoff.Retry(ctx, gitlab.Recoverable, func() (err error) {
		size, err = j.appendDespiteRefusals(ctx, offset, text)
		return err
	})
	return size, err
}

// appendDespiteRefusals appends text at offset, and returns the size of GitLab's log.
// It repeats an append that a proxy refuses, but does not wait out an outage.
func (j *managedJob) appendDespiteRefusals(ctx context.Context, offset int64, text []byte) (size int64, err error) {
	tries := 0
	worthRetrying := func(err error) bool { return gitlab.Refused(err) && tries < maxRefusedAppends }
	err = backoff.Retry(ctx, worthRetrying, func() error {
		tries++
		reply, err := j.gitlab.AppendLog(ctx, offset, text, j.record.DebugTrace)
		size = reply.LogSize
		return err
	})
	return size, err
}
