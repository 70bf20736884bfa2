package manager

import (
	"context"
	"errors"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
)

// This file writes to a job's log in GitLab, which the API calls its trace. The manager may do so only while no agent can.

const (
	// maxRefusedAppends is how often an append is sent that a proxy or firewall refuses.
	maxRefusedAppends = 3
	// maxAppendConflicts is how often an append may find that the log has grown meanwhile.
	maxAppendConflicts = 6
)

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
