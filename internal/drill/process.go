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

// process is the drill's end of one manager.
type process struct {
	systemID string
	cmd      *exec.Cmd
	input    io.Closer
	// ready is closed once it takes jobs, and exited once it has gone.
	ready, exited chan struct{}
	// fate is how it was ended before its time, if it was.
	fate string

	mu      sync.Mutex
	tally   tally
	failure string
}

func startProcess(cmd *exec.Cmd, b brief, ledger *ledger) (*process, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Ctrl-C is for the drill, which has to clear up first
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
	p := &process{systemID: b.SystemID, cmd: cmd, input: input, ready: make(chan struct{}), exited: make(chan struct{})}
	go p.listen(output, ledger)
	return p, json.NewEncoder(input).Encode(b)
}

func (p *process) listen(output io.Reader, ledger *ledger) {
	defer close(p.exited)
	announce := sync.OnceFunc(func() { close(p.ready) })
	lines := json.NewDecoder(output)
	for {
		var n news
		if lines.Decode(&n) != nil {
			break
		}
		ledger.record(n)
		p.mu.Lock()
		p.failure += n.Failure
		if n.Tally != nil {
			p.tally = *n.Tally
			announce()
		}
		p.mu.Unlock()
	}
	p.cmd.WaitDelay = time.Second // a shell job's agent may outlive it
	_ = p.cmd.Wait()
}

func (p *process) awaitReady(ctx context.Context) error {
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

func (p *process) latest() tally {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tally
}

// dismiss has the effect of SIGTERM.
func (p *process) dismiss() { _ = p.input.Close() }

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}
