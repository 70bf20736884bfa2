package executor

import (
	"context"

	"github.com/berth-ci/berth/internal/jobexec"
)

// Terminal says how to start the shell of a job's web terminal.
type Terminal struct {
	// Argv starts the agent's role "terminal".
	Argv []string
	// Exec runs a command where the job's script runs, and as the same user. Any goroutine may call it.
	Exec func(context.Context, jobexec.Command) (exitCode int, err error)
}

// TerminalPlacement is a Placement whose job can have a web terminal.
type TerminalPlacement interface {
	// Terminal may be called by Wait's goroutine, from Observer.Started on.
	Terminal() Terminal
}

// ExecRestricted is an Executor that may lack the right to a Terminal's Exec.
type ExecRestricted interface {
	// MayExec reports whether it has that right. It does no I/O.
	MayExec() bool
}

// MayExec reports whether nothing forbids the executor a Terminal's Exec.
func MayExec(e Executor) bool {
	restricted, ok := e.(ExecRestricted)
	return !ok || restricted.MayExec()
}
