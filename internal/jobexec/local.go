package jobexec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// exitGrace is how long a process has to exit after a hangup, and how long the processes that it leaves behind may hold its output open.
const exitGrace = 2 * time.Second

// Process says how a command starts on this machine. The zero value starts it as a child of this process would.
type Process struct {
	// Path is the program, if that is not the command's first word.
	Path       string
	Dir        string
	Env        []string
	Credential *syscall.Credential
	// KillsSession kills the processes that the command leaves behind, except those that have started a session of their own. It needs Linux.
	KillsSession bool
}

// Local runs a command on this machine, in a session of its own. If ctx ends, its process group gets SIGHUP, and then it is killed.
// The command gets pipes or a TTY of its own, and never the caller's files, since it may have another account.
func Local(ctx context.Context, process Process, command Command) (int, error) {
	cmd := exec.CommandContext(ctx, cmp.Or(process.Path, command.Argv[0]))
	cmd.Args = command.Argv
	cmd.Dir = process.Dir
	cmd.Env = process.Env
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: command.TTY, Credential: process.Credential}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGHUP) }
	cmd.WaitDelay = exitGrace

	run := runWithPipes
	if command.TTY {
		run = runWithTTY
	}
	err := run(ctx, cmd, command)
	if process.KillsSession && cmd.Process != nil {
		killSession(cmd.Process.Pid)
	}
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	if cmd.ProcessState == nil {
		return 0, err
	}
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil // as a shell and a container runtime report it
	}
	return cmd.ProcessState.ExitCode(), nil
}

// killSession kills the processes of a session. There is no system call for that.
func killSession(session int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if id, err := unix.Getsid(pid); err == nil && id == session {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
}

func runWithPipes(_ context.Context, cmd *exec.Cmd, command Command) error {
	stdout, finishStdout, err := pipeTo(command.Stdout)
	if err != nil {
		return err
	}
	defer finishStdout()
	stderr, finishStderr, err := pipeTo(command.Stderr)
	if err != nil {
		return err
	}
	defer finishStderr()
	cmd.Stdout = stdout
	cmd.Stderr = stderr
	if command.Stdin == nil {
		return cmd.Run()
	}
	input, err := cmd.StdinPipe() // with cmd.Stdin, Wait would wait for the end of the input
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(input, command.Stdin) // the command need not read it all
		_ = input.Close()
	}()
	return cmd.Run()
}

func runWithTTY(ctx context.Context, cmd *exec.Cmd, command Command) error {
	master, tty, err := openPTY(cmd.SysProcAttr.Credential)
	if err != nil {
		return fmt.Errorf("opening a pseudo-terminal: %w", err)
	}
	defer master.Close()
	cmd.Stdin = tty
	cmd.Stdout = tty
	cmd.Stderr = tty
	err = cmd.Start()
	_ = tty.Close()
	if err != nil {
		return err
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go command.ForwardSizes(ctx, func(size Size) { setSize(master, size) })
	if command.Stdin != nil {
		go func() { _, _ = io.Copy(master, command.Stdin) }()
	}
	finishOutput := startCopy(command.Stdout, master) // it ends with EIO once no process has the TTY open
	defer finishOutput()
	return cmd.Wait()
}

// openPTY returns a pseudo-terminal whose TTY belongs to the user, and whose master does not block, so that its reads can be ended.
func openPTY(user *syscall.Credential) (master, tty *os.File, err error) {
	blocking, tty, err := pty.Open()
	if err != nil {
		return nil, nil, err
	}
	defer blocking.Close()
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, nil, errors.Join(err, tty.Close())
	}
	err = unix.SetNonblock(fd, true)
	master = os.NewFile(uintptr(fd), blocking.Name())
	if err == nil && user != nil {
		err = tty.Chown(int(user.Uid), -1)
	}
	if err != nil {
		return nil, nil, errors.Join(err, master.Close(), tty.Close())
	}
	return master, tty, nil
}

// setSize resizes a pseudo-terminal. Unlike pty.Setsize, it is safe while the master is being closed.
func setSize(master *os.File, size Size) {
	if raw, err := master.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Col: size.Columns, Row: size.Rows})
		})
	}
}
