package shell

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
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const (
	// stopGrace is how long an agent has to exit after a signal. It covers the agent's wait for the script and its last log append.
	stopGrace = 15 * time.Second
	// lockPollInterval is how often the lock of an adopted agent is tried, since only a child process can be waited for.
	lockPollInterval = 250 * time.Millisecond
)

// placement implements executor.Placement for a job and its agent's process.
type placement struct {
	executor *Executor
	dir      *jobDir
	record   job.Record
	// startErr is why the agent could not be started, or nil.
	startErr error
	// exited is closed when the agent has exited, with exitErr. It is nil for an adopted agent.
	exited  chan struct{}
	exitErr error
}

func (p *placement) Record() job.Record { return p.record }

// NeverRan is always false. Even after a failed start, the agent may have run for a moment before it was killed.
func (*placement) NeverRan() bool { return false }

func (*placement) Node() string {
	name, _ := os.Hostname()
	return name
}

// start starts the job's agent, with the plan as its input and the locked outcome file as descriptor 3.
func (p *placement) start(plan *job.Plan) error {
	encoded, err := plan.Encode()
	if err != nil {
		return err
	}
	// A file rather than a pipe, so that the agent gets all of the plan even if the manager dies now.
	input, err := os.CreateTemp(p.dir.path, "plan")
	if err != nil {
		return err
	}
	defer input.Close()
	_, err = input.WriteAt(encoded, 0)
	removeErr := os.Remove(input.Name())
	if err := errors.Join(err, removeErr); err != nil {
		return err
	}
	outcome, err := openWithLock(p.dir.file(outcomeFile), os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return err
	}
	defer outcome.Close()
	stderr, err := os.OpenFile(p.dir.file(stderrFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer stderr.Close()

	agent, err := p.executor.startAgent(input, stderr, outcome)
	if err != nil {
		return err
	}
	pid := strconv.Itoa(agent.Process.Pid)
	if err := os.WriteFile(p.dir.file(pidFile), []byte(pid), 0o600); err != nil {
		_ = agent.Process.Kill()
		return errors.Join(err, agent.Wait())
	}
	p.exited = make(chan struct{})
	go func() {
		p.exitErr = agent.Wait()
		close(p.exited)
	}()
	return nil
}

// startAgent starts an agent in a session of its own, so that it outlives the manager.
// It tries the standalone program first, which the job's account may not be able to reach.
func (e *Executor) startAgent(plan, stderr, outcome *os.File) (*exec.Cmd, error) {
	start := func(program string) (*exec.Cmd, error) {
		agent := &exec.Cmd{
			Path:        program,
			Args:        []string{"berth", "agent", "host"},
			Dir:         "/",
			Env:         e.account.env,
			Stdin:       plan,
			Stderr:      stderr,
			ExtraFiles:  []*os.File{outcome},
			SysProcAttr: &syscall.SysProcAttr{Setsid: true, Credential: e.account.credential},
		}
		return agent, agent.Start()
	}
	if e.standalone.isUsable() {
		if agent, err := start(e.standalone.path); err == nil {
			return agent, nil
		}
	}
	return start(e.program)
}

func (p *placement) Wait(ctx context.Context, started func()) (job.Outcome, bool) {
	if p.startErr != nil {
		return job.Outcome{Failure: job.Failf(gitlab.SystemFailure, "starting the job's agent: %v", p.startErr)}, true
	}
	started()
	if p.awaitExit(ctx) {
		return p.outcome(), true
	}
	cause := executor.StopCause(ctx)
	if cause == nil {
		p.dir.unlock()
		return job.Outcome{}, false
	}
	p.stop(context.WithoutCancel(ctx))
	if outcome := p.outcome(); outcome.Reported {
		return outcome, true
	}
	return job.Outcome{Failure: cause}, true
}

// stop signals the agent, and waits for it to exit. One that outlasts stopGrace is killed.
func (p *placement) stop(ctx context.Context) {
	for _, signal := range []string{"TERM", "KILL"} {
		p.signal(signal)
		grace, cancel := context.WithTimeout(ctx, stopGrace)
		exited := p.awaitExit(grace)
		cancel()
		if exited {
			return
		}
	}
}

// awaitExit waits until the agent has exited. It returns false if ctx ends first.
func (p *placement) awaitExit(ctx context.Context) bool {
	if p.exited != nil {
		select {
		case <-p.exited:
			return true
		case <-ctx.Done():
			return !p.dir.agentIsRunning() // if both have happened, its id may be another process's by now
		}
	}
	for p.dir.agentIsRunning() {
		if !backoff.Sleep(ctx, lockPollInterval) {
			return false
		}
	}
	return true
}

// signal sends the agent a signal, as the job's user. If the process id has passed to another user's process, nothing happens.
func (p *placement) signal(name string) {
	pid, err := strconv.Atoi(string(p.dir.readStart(pidFile)))
	if err == nil && pid > 1 {
		kill := exec.Command("/bin/sh", "-c", fmt.Sprintf("kill -s %s %d", name, pid))
		kill.Env = []string{}
		kill.SysProcAttr = &syscall.SysProcAttr{Credential: p.executor.account.credential}
		err = kill.Run()
	}
	if err != nil {
		p.executor.log.Warn("Job's agent could not be signalled", "job", p.record.ID, "error", err)
	}
}

// outcome returns what the agent wrote, or else a failure that says what is known of its end.
func (p *placement) outcome() job.Outcome {
	if outcome, ok := job.DecodeOutcome(p.dir.readStart(outcomeFile)); ok {
		if outcome.Interrupted {
			outcome.Failure = job.Failf(gitlab.SystemFailure, "the job's agent was told to stop by something other than its manager, "+
				"such as a shutdown. Under systemd, KillMode=process lets jobs outlive the manager")
		}
		return outcome
	}
	message := "the job's agent ended without a result"
	if err := p.exitError(); err != nil {
		message += " (" + err.Error() + ")"
	}
	if firstLine, _, _ := bytes.Cut(p.dir.readStart(stderrFile), []byte("\n")); len(firstLine) > 0 {
		message += ": " + strings.ToValidUTF8(string(firstLine), "")
	} else {
		message += ". It was killed, or the machine restarted"
	}
	return job.Outcome{Failure: job.Failf(gitlab.SystemFailure, "%s", message)}
}

// exitError returns the error of an agent that is this manager's child and has exited, or nil.
func (p *placement) exitError() error {
	select {
	case <-p.exited:
		return p.exitErr
	default:
		return nil
	}
}

func (p *placement) Remove(context.Context) error { return p.dir.remove() }
