package jobs

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/creack/pty"

	"github.com/berth-ci/berth/test/rig"
)

// Debugger is a person who runs `berth debug`, and has no runner's config.
type Debugger struct {
	*rig.Rig
	// Flags must keep the search to what the test has set up. Env is added to the rig's.
	Flags, Env []string
	// account is nil for the test's own.
	account *syscall.Credential
}

// OpenToAllAccounts gives a rig a folder and a copy of berth that any account can use.
func OpenToAllAccounts(r *rig.Rig) {
	r.T.Helper()
	program, err := os.ReadFile(rig.Program)
	must(r.T, err)
	r.Program = filepath.Join(r.Dir, "berth")
	syscall.ForkLock.RLock() // a program cannot be run while a child of another test has it open for writing
	defer syscall.ForkLock.RUnlock()
	must(r.T, os.WriteFile(r.Program, program, 0o755))
	must(r.T, os.Chmod(r.Dir, 0o777))
}

// As returns the debugger with that user and group id.
func (d Debugger) As(id uint32) Debugger {
	d.account = &syscall.Credential{Uid: id, Gid: id}
	return d
}

// Result is how `berth debug` has ended.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

func (d Debugger) command(jobID int64, command []string) *exec.Cmd {
	cmd := d.Command(slices.Concat([]string{"debug", strconv.FormatInt(jobID, 10)}, d.Flags, []string{"--"}, command)...)
	cmd.Env = slices.Concat(cmd.Env, []string{"TERM=xterm", "CALLERS_OWN=leaked"}, d.Env)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: d.account}
	return cmd
}

// Run runs a command in the job, or with none gives its shell the input. There is no terminal.
func (d Debugger) Run(jobID int64, input string, command ...string) Result {
	d.T.Helper()
	var stdout, stderr strings.Builder
	cmd := d.command(jobID, command)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		d.T.Fatal(err)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: cmd.ProcessState.ExitCode()}
}

// Expect gives the job's shell the input, which must succeed and print just that.
func (d Debugger) Expect(jobID int64, input, output string) {
	d.T.Helper()
	if got := d.Run(jobID, input); got != (Result{Stdout: output}) {
		d.T.Errorf("%s: got %+v, want the output %q", input, got, output)
	}
}

// ExpectRefusal expects berth to run nothing, and to say why.
func (d Debugger) ExpectRefusal(jobID int64, reasons ...string) {
	d.T.Helper()
	got := d.Run(jobID, "echo ran")
	lacksReason := slices.ContainsFunc(reasons, func(reason string) bool { return !strings.Contains(got.Stderr, reason) })
	if got.ExitCode != 1 || got.Stdout != "" || lacksReason {
		d.T.Errorf("got %+v, want a refusal with %q", got, reasons)
	}
}

// AwaitShell waits until a shell can be opened in the job. A pod's status can lag behind the job's log.
func (d Debugger) AwaitShell(jobID int64) {
	d.T.Helper()
	rig.Eventually(d.T, "berth debug to open a shell", func() bool { return d.Run(jobID, "").ExitCode == 0 })
}

// AwaitRefusal waits until berth no longer finds a job that has ended. Until then it may fail in the platform's own words.
func (d Debugger) AwaitRefusal(jobID int64) {
	d.T.Helper()
	rig.Eventually(d.T, "berth debug to refuse", func() bool {
		got := d.Run(jobID, "")
		return got.ExitCode == 1 && strings.Contains(got.Stderr, "no shell can be opened")
	})
}

// Terminal is `berth debug` on a pseudo-terminal.
type Terminal struct {
	rig    *rig.Rig
	cmd    *exec.Cmd
	master *os.File
	exited chan struct{}

	mu     sync.Mutex
	screen strings.Builder
}

// Open opens a shell on a terminal of 100 columns and 30 rows.
func (d Debugger) Open(jobID int64) *Terminal {
	d.T.Helper()
	cmd := d.command(jobID, nil)
	master, err := pty.StartWithSize(cmd, &pty.Winsize{Cols: 100, Rows: 30})
	must(d.T, err)
	terminal := &Terminal{rig: d.Rig, cmd: cmd, master: master, exited: make(chan struct{})}
	go func() {
		_, _ = io.Copy(terminal, master) // it ends with an error once berth has exited
		_ = cmd.Wait()
		close(terminal.exited)
	}()
	d.T.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-terminal.exited
		_ = master.Close()
		if d.T.Failed() {
			d.T.Logf("the terminal shows:\n%s", terminal.Screen())
		}
	})
	terminal.Await("Opening a shell")
	return terminal
}

func (t *Terminal) Write(text []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.screen.Write(text)
}

// Screen returns all that has been shown.
func (t *Terminal) Screen() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.screen.String()
}

// Type sends those keys.
func (t *Terminal) Type(keys string) {
	t.rig.T.Helper()
	_, err := t.master.WriteString(keys)
	must(t.rig.T, err)
}

// Await waits until the text has been shown.
func (t *Terminal) Await(text string) {
	t.rig.T.Helper()
	rig.Eventually(t.rig.T, "the terminal to show "+text, func() bool { return strings.Contains(t.Screen(), text) })
}

// Resize changes the terminal's size.
func (t *Terminal) Resize(columns, rows uint16) {
	t.rig.T.Helper()
	must(t.rig.T, pty.Setsize(t.master, &pty.Winsize{Cols: columns, Rows: rows}))
}

// Wait returns berth's exit code.
func (t *Terminal) Wait() int {
	t.rig.T.Helper()
	rig.Eventually(t.rig.T, "berth debug to exit", func() bool {
		select {
		case <-t.exited:
			return true
		default:
			return false
		}
	})
	return t.cmd.ProcessState.ExitCode()
}
