package script

import (
	"cmp"
	"fmt"

	"github.com/berth-ci/berth/internal/job"
)

// Standalone is a script for another program to run, as a file or on a shell's standard input.
type Standalone struct {
	// Name has the extension that the shell needs.
	Name string
	Text []byte
}

// Standalone returns the command as a file whose exit status is the script's.
func (c Command) Standalone() Standalone { return dialectOf(c.Shell).standalone(c) }

// ViaPOSIX returns a script for that shell which runs POSIX commands.
func ViaPOSIX(shell job.Shell, commands string) Standalone {
	return dialectOf(shell).viaPOSIX(shell, commands)
}

// standaloneWrapper keeps the script from reading its own text, which is the standard input of a shell that a driver feeds.
const standaloneWrapper = `trap 'exit 1' TERM
(trap 'exit 1' TERM; eval %s) </dev/null
`

func (p posix) standalone(command Command) Standalone {
	text := string(command.Startup) + fmt.Sprintf(standaloneWrapper, Quote(string(command.Text)))
	if command.Shell.AddsMasks { // a driver may relay the two streams out of order, and a value would then overtake its mask
		text = "exec 2>&1\n" + text
	}
	return p.viaPOSIX(command.Shell, text)
}

func (posix) viaPOSIX(shell job.Shell, commands string) Standalone {
	return Standalone{Name: "script", Text: []byte("#!/usr/bin/env " + cmp.Or(shell.Name, "bash") + "\n\n" + commands)}
}

// standalone ends in an empty line, without which pwsh does not run a block that it reads from its input.
func (powerShell) standalone(command Command) Standalone {
	return Standalone{Name: "script.ps1", Text: []byte("#!/usr/bin/env pwsh\n" + string(command.Text) + "\n")}
}

func (p powerShell) viaPOSIX(_ job.Shell, commands string) Standalone {
	return p.standalone(Command{Text: []byte("& {\n" + p.quote(commands) + " | /bin/sh\nexit $LASTEXITCODE\n}\n")})
}
