package journal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// Version is the format that this release writes. Every later release must read it, and keep Version and Record as they are.
const Version = 1

// Entry is one job in a journal. It has either a Payload or a Failure.
type Entry struct {
	Version int `json:"version"`
	// Record has no masks but the job's token. The others follow from the payload.
	Record job.Record `json:"record"`
	// Failovers counts the cells that the job has left.
	Failovers int `json:"failovers,omitempty"`
	// Log is all that managers may have sent of the job's log. Anything more in GitLab is from an agent.
	Log []byte `json:"log,omitempty"`
	// RootCA is the authority that vouched for GitLab.
	RootCA string `json:"root_ca,omitempty"`
	// Failure is what to report for a job that cannot be run, unless an executor has it.
	Failure *job.Failure `json:"failure,omitempty"`
	// Payload is the job as GitLab sent it, so a manager of another release can run it too.
	Payload []byte `json:"-"`
}

// NewEntry returns an entry for the job, with neither a payload nor a failure.
func NewEntry(record job.Record) Entry {
	record.Name = record.Mask(record.Name)
	record.Stage = record.Mask(record.Stage)
	record.Masks = []string{record.Token}
	return Entry{Version: Version, Record: record}
}

// WithFailure returns the entry with a failure in place of its payload. The failure's message must hold no secret.
func (e Entry) WithFailure(failure *job.Failure) Entry {
	e.Failure = failure
	e.Payload = nil
	e.RootCA = ""
	return e
}

// WithoutLargePayload returns the entry of a job whose payload does not fit in the journal.
func (e Entry) WithoutLargePayload() Entry {
	return e.WithFailure(CannotRun("its scripts and variables were too large to keep in the journal"))
}

// CannotRun returns the failure of a job that has lost its manager before it started, and that the next cannot run.
func CannotRun(reason string) *job.Failure {
	return job.Failf(gitlab.SystemFailure, "the job's manager went before the job started, and the next cannot start it: %s. %s", reason, job.RetryAdvice).
		WithCause(job.CauseManagerStopped)
}

// Encode writes the entry as one line of JSON, and then its payload.
func (e Entry) Encode(w io.Writer) error {
	if err := json.NewEncoder(w).Encode(e); err != nil {
		return err
	}
	_, err := w.Write(e.Payload)
	return err
}

// CheckJob returns an error if the entry is not that of the job under whose id it was stored. Nothing would ever delete it.
func (e Entry) CheckJob(jobID int64) error {
	if e.Record.ID != jobID {
		return fmt.Errorf("it holds the record of job %d", e.Record.ID)
	}
	return nil
}

// Decode reads what Encode wrote. Of a later release's entry it reads only the record, which is enough to fail the job.
func Decode(data []byte) (Entry, error) {
	header, payload, _ := bytes.Cut(data, []byte("\n"))
	var stable struct {
		Version int             `json:"version"`
		Record  json.RawMessage `json:"record"`
	}
	if err := json.Unmarshal(header, &stable); err != nil {
		return Entry{}, fmt.Errorf("reading a journal entry: %w", err)
	}
	record, err := job.DecodeRecord(stable.Record)
	if err != nil {
		return Entry{}, err
	}
	if stable.Version != Version {
		return NewEntry(record).WithFailure(CannotRun("it is of an earlier release, which cannot read the job")), nil
	}

	var entry Entry
	if err := json.Unmarshal(header, &entry); err != nil {
		return Entry{}, fmt.Errorf("reading the journal entry of job %d: %w", record.ID, err)
	}
	if entry.Failure == nil {
		entry.Payload = payload
	}
	return entry, nil
}
