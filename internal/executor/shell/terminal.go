package shell

import "github.com/berth-ci/berth/internal/executor"

// Terminal implements executor.TerminalPlacement.
func (p placement) Terminal() executor.Terminal {
	return executor.Terminal{Argv: p.Record().TerminalArgsOnHost(), Exec: p.ExecAgent}
}
