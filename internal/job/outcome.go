package job

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-ci/berth/internal/gitlab"
)

// Failure is why a job failed, in words for its author.
type Failure struct {
	Reason gitlab.FailureReason `json:"reason"`
	// Cause is empty where the reason says it all.
	Cause    Cause  `json:"cause,omitempty"`
	ExitCode int    `json:"exit_code,omitempty"`
	Message  string `json:"message"`
}

// RetryAdvice ends the message of a failure that the infrastructure has caused, and that another try may not have.
const RetryAdvice = "`retry: {max: 2, when: runner_system_failure}` runs such a job again"

// maxFailureArgument is the longest argument that Failf writes out. It is enough for a container's last lines.
const maxFailureArgument = 32 << 10

// Failf returns a failure with a formatted message. Of an argument that is very long, it gives only the size.
func Failf(reason gitlab.FailureReason, format string, args ...any) *Failure {
	return &Failure{Reason: reason, Message: SprintfShort(maxFailureArgument, format, args...)}
}

// AsFailure returns the Failure in err. Any other error is the runner's fault.
func AsFailure(err error) *Failure {
	if failure, ok := errors.AsType[*Failure](err); ok {
		return failure
	}
	return Failf(gitlab.SystemFailure, "%v", err)
}

// Canceled returns the failure of a job that its user cancelled. GitLab shows the job as cancelled, whatever the reason.
func Canceled() *Failure { return Failf(gitlab.UnknownFailure, "canceled").WithCause(CauseCanceled) }

// TimedOut returns the failure of a job that passed its deadline.
func (r Record) TimedOut() *Failure {
	return Failf(gitlab.ExecutionTimeout, "execution took longer than the job's timeout of %s", r.Deadline.Sub(r.Accepted))
}

// OutOfMemory explains that a container was killed for lack of memory. The limit is empty if there was none.
func OutOfMemory(container, limit, advice string) string {
	if limit == "" {
		return fmt.Sprintf("the %s container was killed because its node ran out of memory. Give it a memory request that covers what it uses", container)
	}
	return fmt.Sprintf("the %s container ran out of memory at its limit of %s. %s", container, limit, advice)
}

// ProbablyOutOfMemory is OutOfMemory for a container that was killed with no reason given. On cgroup v2 a runtime can miss the kernel's event.
func ProbablyOutOfMemory(container, limit, advice string) string {
	return "exit code 137 with no reason given. Probably " + OutOfMemory(container, limit, advice)
}

// FormatLimit writes bytes as people write them in a container's limits, or "" for none.
func FormatLimit(bytes int64) string {
	switch {
	case bytes == 0:
		return ""
	case bytes%(1<<30) == 0:
		return fmt.Sprintf("%dGi", bytes>>30)
	}
	return fmt.Sprintf("%dMi", bytes>>20)
}

func (f *Failure) Error() string { return f.Message }

// LogLine returns the last line of the job's log.
func (f *Failure) LogLine() string {
	if f.Reason == gitlab.SystemFailure {
		return "Job failed (system failure): " + f.Message
	}
	return "Job failed: " + f.Message
}

// FinalUpdate returns the state that GitLab is sent. A nil failure is success.
func (r Record) FinalUpdate(failure *Failure) gitlab.Update {
	if failure == nil {
		return gitlab.Update{State: gitlab.Success}
	}
	return gitlab.Update{State: gitlab.Failed, FailureReason: failure.Reason.OrFallback(r.FailureReasons), ExitCode: failure.ExitCode}
}

// Outcome is what an agent tells its manager when it ends. Managers of later releases read it too.
// A job can forge it, so it never leads to a success, nor by itself to a second run.
type Outcome struct {
	// Reported means that GitLab has the job's final state. Otherwise the manager must fail the job.
	Reported bool `json:"reported"`
	// Interrupted means that something outside stopped the job, and the manager knows better what.
	Interrupted bool `json:"interrupted,omitempty"`
	// Unstarted means that the agent ended before the job's containers started, so it has run no hook or script, and has not written to the log.
	Unstarted bool `json:"unstarted,omitempty"`
	// Kept means that the job has failed, and that its build container stays for as long as the Plan's Keep says.
	Kept    bool       `json:"kept,omitempty"`
	Failure *Failure   `json:"failure,omitempty"`
	Stages  StageTimes `json:"stages,omitzero"`
	Peaks   Peaks      `json:"peaks,omitzero"`
}

// Peaks are the most that a job's build container has used. What was not measured is 0.
type Peaks struct {
	MemoryBytes int64 `json:"memory,omitempty"`
	MilliCPU    int64 `json:"millicpu,omitempty"`
	// OutOfMemory means that the kernel has killed one of its processes, so the job may have needed more than its peak.
	OutOfMemory bool `json:"oom,omitempty"`
}

// ExitUnstarted is the exit code of a helper whose outcome is Unstarted, or that has got no Plan in a warm pod. Unlike an outcome, a job cannot forge it.
const ExitUnstarted = 75

// MaxOutcome bounds an encoded outcome. The kubelet shares 12 KiB of termination messages among a pod's containers.
const MaxOutcome = 700

// Encode returns the outcome in at most MaxOutcome bytes.
func (o Outcome) Encode() []byte {
	for {
		encoded, _ := json.Marshal(o)
		if len(encoded) <= MaxOutcome {
			return encoded
		}
		shorter := *o.Failure
		if shorter.Message == "" { // a driver's environment can send a reason or a cause of any length
			shorter.Reason = shorter.Reason.Known()
			shorter.Cause = shorter.KnownCause()
		}
		shorter.Message = strings.ToValidUTF8(shorter.Message[:len(shorter.Message)*3/4], "")
		o.Failure = &shorter
	}
}

// DecodeOutcome reads what Encode wrote. It returns false for anything else, such as the last lines of a crash.
func DecodeOutcome(data []byte) (Outcome, bool) {
	var outcome Outcome
	if err := json.Unmarshal(data, &outcome); err != nil {
		return Outcome{}, false
	}
	if !outcome.Reported && outcome.Failure == nil {
		return Outcome{}, false
	}
	return outcome, true
}

// ErrNoRoute begins the message of an agent that never reached GitLab.
var ErrNoRoute = errors.New("the job has no route to GitLab")

// ErrInterrupted is the message of an agent that got a signal.
var ErrInterrupted = errors.New("the job's agent was told to stop")

// SprintfShort is Sprintf, but gives only the size of a text or error that is longer than the limit.
// To cut one could leave part of a secret, which no mask would match.
func SprintfShort(limit int, format string, args ...any) string {
	if false {
		_ = fmt.Sprintf(format, args...) // makes vet check the callers' formats
	}
	short := slices.Clone(args)
	for i, arg := range args {
		var size int
		switch arg := arg.(type) {
		case string:
			size = len(arg)
		case Strategy:
			size = len(arg)
		case error:
			size = len(arg.Error())
		}
		if size > limit {
			short[i] = fmt.Sprintf("[%d bytes]", size)
		}
	}
	return fmt.Sprintf(format, short...)
}
