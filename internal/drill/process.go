package drill

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

// managerProcess is the drill's handle on a manager that runs Serve.
type managerProcess struct {
	systemID string
	cmd      *exec.Cmd
	input    io.Closer
	// ready is closed once it takes jobs, and exited once it has gone.
	ready, exited chan struct{}
	// endReason is "replaced" or "killed" if the drill ended it early.
	endReason string

	mu       sync.Mutex
	capacity capacityMetrics
	failure  string
}

// startProcess starts the command and sends it its spec. If only the sending fails, it returns the process too.
func startProcess(cmd *exec.Cmd, spec managerSpec, tracker *jobTracker) (*managerProcess, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Ctrl-C is for the drill, which has to clean up first
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &managerProcess{systemID: spec.SystemID, cmd: cmd, input: input, ready: make(chan struct{}), exited: make(chan struct{})}
	go p.readEvents(output, tracker)
	return p, json.NewEncoder(input).Encode(spec)
}

// readEvents applies the manager's events until it exits.
func (p *managerProcess) readEvents(output io.Reader, tracker *jobTracker) {
	defer close(p.exited)
	markReady := sync.OnceFunc(func() { close(p.ready) })
	lines := json.NewDecoder(output)
	for {
		var event managerEvent
		if lines.Decode(&event) != nil {
			break
		}
		tracker.record(event)
		p.mu.Lock()
		p.failure += event.Failure
		if event.Capacity != nil {
			p.capacity = *event.Capacity
			markReady()
		}
		p.mu.Unlock()
	}
	p.cmd.WaitDelay = time.Second // a shell job's agent may outlive it
	_ = p.cmd.Wait()
}

func (p *managerProcess) awaitReady(ctx context.Context) error {
	select {
	case <-p.ready:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-p.exited:
		if p.failure == "" {
			return errors.New("a manager exited with " + p.cmd.ProcessState.String())
		}
		return errors.New(p.failure)
	}
}

func (p *managerProcess) latestCapacity() capacityMetrics {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.capacity
}

// stop closes the manager's input, which has the effect of SIGTERM.
func (p *managerProcess) stop() { _ = p.input.Close() }

func (p *managerProcess) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

func (p *managerProcess) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}
