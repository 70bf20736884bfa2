package gitlab

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	jobTokenHeader  = "JOB-TOKEN"
	jobStatusHeader = "Job-Status"

	// jobCallTimeout is short, because both calls are safe to repeat and a hang delays the result.
	jobCallTimeout = 10 * time.Second
	// slowestUpload, in bytes a second, stretches a timeout to fit a body.
	slowestUpload = 32 << 10

	// MaxLogChunk is the most that one call should append.
	MaxLogChunk = 1 << 20
	// TokenGrace is how long a job token outlives the job's timeout.
	TokenGrace = 5 * time.Minute
)

// State is a job's state.
type State string

// The states that a runner sends or sees.
const (
	Running   State = "running"
	Success   State = "success"
	Failed    State = "failed"
	Canceling State = "canceling"
	Canceled  State = "canceled"
)

// FailureReason classifies a failure, for `retry:when` among others.
type FailureReason string

// The reasons that Berth gives.
const (
	ScriptFailure      FailureReason = "script_failure"
	SystemFailure      FailureReason = "runner_system_failure"
	ExecutionTimeout   FailureReason = "job_execution_timeout"
	ConfigurationError FailureReason = "runner_configuration_error"
	Unsupported        FailureReason = "runner_unsupported" // the job is sound, and another runner may be able to run it
	DependencyFailure  FailureReason = "runner_external_dependency_failure"
	ImagePullFailure   FailureReason = "image_pull_failure"
	UnknownFailure     FailureReason = "unknown_failure"
)

// Known returns r if it is one of those, and else UnknownFailure.
func (r FailureReason) Known() FailureReason {
	switch r {
	case ScriptFailure, SystemFailure, ExecutionTimeout, ConfigurationError, Unsupported, DependencyFailure, ImagePullFailure:
		return r
	}
	return UnknownFailure
}

// OrFallback returns r if a server that lists the known reasons accepts it, and else the nearest that all servers do.
func (r FailureReason) OrFallback(known []FailureReason) FailureReason {
	switch {
	case slices.Contains(known, r), r == ScriptFailure, r == ExecutionTimeout, r == UnknownFailure:
		return r
	case r == Unsupported:
		return ConfigurationError.OrFallback(known)
	case r == ConfigurationError:
		return ScriptFailure
	}
	return SystemFailure
}

// Update is a job's state as the runner reports it.
type Update struct {
	State         State         `json:"state"`
	FailureReason FailureReason `json:"failure_reason,omitempty"`
	ExitCode      int           `json:"exit_code,omitempty"`
	// Output is left out by whoever did not write the whole log.
	Output Output `json:"output,omitzero"`
}

// Output lets GitLab check the log that it stored.
type Output struct {
	Checksum string `json:"checksum"`
	Bytesize int64  `json:"bytesize"`
}

// Reply is what an answer to a job call says.
type Reply struct {
	Status State
	// Interval is how often the server wants to hear, or 0.
	Interval time.Duration
	// Pending is true when a final state was noted but not applied: send it again.
	Pending bool
	// LogSize is the number of bytes stored, after an append.
	LogSize int64
}

// Job makes the calls of one running job.
type Job struct {
	client *Client
	id     int64
	token  string
}

// Job returns the calls that the token allows. It makes none.
func (c *Client) Job(id int64, token string) *Job { return &Job{client: c, id: id, token: token} }

// Ended reports whether err means that GitLab takes nothing more for the job.
func Ended(err error) bool { return Forbidden(err) }

// Update reports the job's state.
func (j *Job) Update(ctx context.Context, update Update) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, jobCallTimeout)
	defer cancel()
	body := struct {
		Token string `json:"token"`
		Update
	}{j.token, update}
	response, err := j.client.sendJSON(ctx, http.MethodPut, fmt.Sprintf("jobs/%d", j.id), jobTokenHeader, j.token, body,
		http.StatusOK, http.StatusAccepted)
	if err != nil {
		return Reply{}, err
	}
	defer discard(response)
	if err := requireFromGitLab(response); err != nil {
		return Reply{}, err
	}
	reply := readReply(response.Header)
	reply.Pending = response.StatusCode == http.StatusAccepted
	return reply, nil
}

// AppendLog appends data if the stored log is offset bytes long. Either way, go on from the reply's LogSize.
// No data at offset 0 asks for the size. With debug, GitLab restricts who may read the log.
func (j *Job) AppendLog(ctx context.Context, offset int64, data []byte, debug bool) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, jobCallTimeout+time.Duration(len(data)/slowestUpload)*time.Second)
	defer cancel()
	path := fmt.Sprintf("jobs/%d/trace?debug_trace=%t", j.id, debug)
	request, err := j.client.newRequest(ctx, http.MethodPatch, path, bytes.NewReader(data))
	if err != nil {
		return Reply{}, err
	}
	end := offset + int64(len(data))
	request.Header.Set(jobTokenHeader, j.token)
	request.Header.Set("Content-Type", "text/plain")
	request.Header.Set("Content-Range", fmt.Sprintf("%d-%d", offset, max(end-1, offset)))
	response, err := j.client.send(request, http.StatusAccepted, http.StatusRequestedRangeNotSatisfiable)
	if err != nil {
		return Reply{}, err
	}
	defer discard(response)
	if err := requireFromGitLab(response); err != nil {
		return Reply{}, err
	}
	reply := readReply(response.Header)
	reply.LogSize = end
	if response.StatusCode == http.StatusRequestedRangeNotSatisfiable {
		size, err := strconv.ParseUint(strings.TrimPrefix(response.Header.Get("Range"), "0-"), 10, 63)
		if err != nil {
			return Reply{}, NewStatusError(response)
		}
		reply.LogSize = int64(size)
	}
	return reply, nil
}

func readReply(header http.Header) Reply {
	seconds, _ := strconv.ParseUint(header.Get("X-GitLab-Trace-Update-Interval"), 10, 31)
	return Reply{Status: State(header.Get(jobStatusHeader)), Interval: time.Duration(seconds) * time.Second}
}
