package localjob

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/driver"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/jobstop"
)

const (
	// stopGrace is how long an agent has to exit after a signal. It covers the agent's wait for the script and its last log append.
	stopGrace = 15 * time.Second
	// lockPollInterval is how often the lock of an adopted agent is tried, since only a child process can be waited for.
	lockPollInterval = 250 * time.Millisecond
)

// Job is a job and its agent's process.
type Job struct {
	store  *Store
	dir    *jobDir
	record job.Record
	// startErr is why the agent could not be started, or nil.
	startErr error
	// exited is closed when the agent has exited, with exitErr. It is nil for an adopted agent.
	exited  chan struct{}
	exitErr error
}

// Record returns the job's record.
func (j *Job) Record() job.Record { return j.record }

// agentFiles are an agent's input, its standard error, and its descriptor 3.
type agentFiles struct{ plan, stderr, outcome *os.File }

// createAgentFiles makes the files in the job's folder, and locks the outcome's. The caller closes them, even after an error.
func createAgentFiles(dir *jobDir, plan *job.Plan) (files agentFiles, err error) {
	encoded, err := plan.Encode()
	if err != nil {
		return files, err
	}
	// A file rather than a pipe, so that the agent gets all of the plan even if the manager dies now.
	files.plan, err = os.CreateTemp(dir.path, "plan")
	if err != nil {
		return files, err
	}
	removeErr := os.Remove(files.plan.Name())
	_, err = files.plan.WriteAt(encoded, 0)
	if err := errors.Join(err, removeErr); err != nil {
		return files, err
	}
	files.outcome, err = openWithLock(dir.file(outcomeFile), os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return files, err
	}
	files.stderr, err = os.OpenFile(dir.file(stderrFile), os.O_WRONLY|os.O_CREATE, 0o600)
	return files, err
}

func (f agentFiles) close() {
	_ = errors.Join(f.plan.Close(), f.stderr.Close(), f.outcome.Close()) // a nil file only returns an error
}

// start starts the job's agent.
func (j *Job) start(files agentFiles) error {
	agent, err := j.store.startAgent(files)
	if err != nil {
		return err
	}
	pid := strconv.Itoa(agent.Process.Pid)
	if err := os.WriteFile(j.dir.file(pidFile), []byte(pid), 0o600); err != nil {
		_ = agent.Process.Kill()
		return errors.Join(err, agent.Wait())
	}
	j.exited = make(chan struct{})
	go func() {
		j.exitErr = agent.Wait()
		close(j.exited)
	}()
	return nil
}

// startAgent starts an agent in a session of its own, so that it outlives the manager.
// It tries the standalone program first, which the job's account may not be able to reach.
func (s *Store) startAgent(files agentFiles) (*exec.Cmd, error) {
	start := func(program string) (*exec.Cmd, error) {
		agent := &exec.Cmd{
			Path:        program,
			Args:        []string{"berth", "agent", "host"},
			Dir:         "/",
			Env:         s.account.env,
			Stdin:       files.plan,
			Stderr:      files.stderr,
			ExtraFiles:  []*os.File{files.outcome},
			SysProcAttr: &syscall.SysProcAttr{Setsid: true, Credential: s.account.credential},
		}
		return agent, agent.Start()
	}
	if s.standalone.isUsable() {
		if agent, err := start(s.standalone.path); err == nil {
			return agent, nil
		}
	}
	return start(s.program)
}

// Wait returns once the agent has ended. It calls started if there is an agent to wait for.
// If ctx ends with a *job.Failure as its cause, it stops the job. With any other cause it leaves the job to be adopted, and returns false.
func (j *Job) Wait(ctx context.Context, started func()) (job.Outcome, bool) {
	if j.startErr != nil {
		return job.Outcome{Failure: job.Failf(gitlab.SystemFailure, "starting the job's agent: %v", j.startErr)}, true
	}
	started()
	if j.awaitExit(ctx) {
		return j.outcome(), true
	}
	cause := jobstop.Cause(ctx)
	if cause == nil {
		j.Leave()
		return job.Outcome{}, false
	}
	return jobstop.Stop(ctx, cause, j.stopAndWait), true
}

// stopAndWait stops the agent, and returns its outcome.
func (j *Job) stopAndWait(ctx context.Context) job.Outcome {
	j.stop(ctx)
	return j.outcome()
}

// stop signals the agent, and waits for it to exit. One that outlasts stopGrace, and the time that its driver has, is killed.
func (j *Job) stop(ctx context.Context) {
	exitsAfter := func(signal string, limit time.Duration) bool {
		j.signal(signal)
		grace, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return j.awaitExit(grace)
	}
	if !exitsAfter("TERM", stopGrace+driver.StopTime(j.dir.path)) {
		exitsAfter("KILL", stopGrace)
	}
}

// awaitExit waits until the agent has exited. It returns false if ctx ends first.
func (j *Job) awaitExit(ctx context.Context) bool {
	if j.exited != nil {
		select {
		case <-j.exited:
			return true
		case <-ctx.Done():
			return !j.dir.agentIsRunning() // if both have happened, its id may be another process's by now
		}
	}
	for j.dir.agentIsRunning() {
		if !backoff.Sleep(ctx, lockPollInterval) {
			return false
		}
	}
	return true
}

// signal sends the agent a signal, as the job's user. If the process id has passed to another user's process, nothing happens.
func (j *Job) signal(name string) {
	pid, err := strconv.Atoi(string(j.dir.readStart(pidFile)))
	if err == nil && pid > 1 {
		kill := exec.Command("/bin/sh", "-c", fmt.Sprintf("kill -s %s %d", name, pid))
		kill.Env = []string{}
		kill.SysProcAttr = &syscall.SysProcAttr{Credential: j.store.account.credential}
		err = kill.Run()
	}
	if err != nil {
		j.store.log.Warn("Job's agent could not be signalled", "job", j.record.ID, "error", err)
	}
}

// outcome returns what the agent wrote, or else a failure that says what is known of its end.
func (j *Job) outcome() job.Outcome {
	if outcome, ok := job.DecodeOutcome(j.dir.readStart(outcomeFile)); ok {
		if outcome.Interrupted {
			outcome.Failure = job.Failf(gitlab.SystemFailure, "the job's agent was told to stop by something other than its manager, "+
				"such as a shutdown. Under systemd, KillMode=process lets jobs outlive the manager")
		}
		return outcome
	}
	message := "the job's agent ended without a result"
	if err := j.exitError(); err != nil {
		message += " (" + err.Error() + ")"
	}
	if firstLine, _, _ := bytes.Cut(j.dir.readStart(stderrFile), []byte("\n")); len(firstLine) > 0 {
		message += ": " + strings.ToValidUTF8(string(firstLine), "")
	} else {
		message += ". It was killed, or the machine restarted"
	}
	return job.Outcome{Failure: job.Failf(gitlab.SystemFailure, "%s", message)}
}

// exitError returns the error of an agent that is this manager's child and has exited, or nil.
func (j *Job) exitError() error {
	select {
	case <-j.exited:
		return j.exitErr
	default:
		return nil
	}
}

// Leave gives the job up to whichever manager adopts it. Leaving twice is harmless.
func (j *Job) Leave() { j.dir.unlock() }

// Remove deletes the job's folder, and with it the record. Removing twice is harmless.
// It first waits for a driver's cleanup. If ctx ends meanwhile, the job is left to whichever manager adopts it.
func (j *Job) Remove(ctx context.Context) error {
	if err := j.cleanUpDriver(ctx); err != nil {
		j.Leave()
		return err
	}
	return j.dir.remove()
}
