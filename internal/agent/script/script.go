// Package script writes a job's scripts, for a POSIX shell or for PowerShell, and runs them in this process or in another container.
package script

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

// Script is one stage's commands.
type Script struct {
	// Stage is the name of the script's stage, for a runner that has to tell.
	Stage string
	Shell job.Shell
	Dir   string
	// Env holds "KEY=value" entries with valid names.
	Env []string
	// EnvFile, unless it is empty, may hold more such entries, one on a line. The script reads them, and they win.
	EnvFile string
	// Files are written first, by the script's own user.
	Files   []File
	Entries []string
	// IsStandalone means that another program starts its shell, on the file that Command.Standalone returns.
	IsStandalone bool
	// StateFile, unless it is empty, receives the output of `umask && env -0` after the last entry.
	StateFile string
}

// File is a file that a script needs.
type File struct{ Path, Content string }

// dialect is what differs between the languages that scripts are written in.
type dialect interface {
	// render needs no shell to be installed, since the script may run in another container.
	render(s Script) Command
	// write puts what render returned in the folder, where the script is to run.
	write(dir string, command Command) (scriptFile, error)
	// standalone and viaPOSIX return a file for another program to run.
	standalone(command Command) Standalone
	viaPOSIX(shell job.Shell, commands string) Standalone
	// cannotExecute returns the exit code of a script that could not start a program.
	cannotExecute() int
}

// scriptFile is a script on disk.
type scriptFile interface {
	// shell returns a new process that runs the script, with only its arguments and input set.
	shell() (*exec.Cmd, error)
	// exitCode returns the script's exit code, once its shell has ended with that status.
	exitCode(shellStatus int) (int, error)
	remove()
}

func dialectOf(shell job.Shell) dialect {
	if shell.Name == job.PowerShell {
		return powerShell{}
	}
	return posix{}
}

// Command renders the script.
func (s Script) Command() Command {
	command := dialectOf(s.Shell).render(s)
	command.Stage = s.Stage
	return command
}

// CannotExecute returns the exit code that the script has if it could not start a program.
func (s Script) CannotExecute() int { return dialectOf(s.Shell).cannotExecute() }

// FilterEnv returns the "KEY=value" entries without those that would keep any program from starting.
func FilterEnv(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		key, value, _ := strings.Cut(entry, "=")
		return !job.CanBeInEnvironment(key, value)
	})
}

const (
	boldGreen = "\x1b[32;1m"
	reset     = "\x1b[0;m"
)

// echoOf returns what the log shows before an entry runs.
func (s Script) echoOf(number int, entry string) string {
	if s.Shell.AddsMasks {
		entry = joblog.HideMaskValues(entry)
	}
	first, _, multiline := strings.Cut(entry, "\n")
	switch {
	case entry == "":
		return ""
	case multiline && s.Shell.FoldEntries:
		// With no duration shown, the markers' times do not matter.
		section := fmt.Sprintf("0:script_entry_%d", number)
		return "section_start:" + section + "[hide_duration=true,collapsed=true]\r\x1b[0K" + boldGreen + "$ " + entry + reset +
			"\nsection_end:" + section + "\r\x1b[0K"
	case multiline:
		return boldGreen + "$ " + first + " # collapsed multi-line command" + reset
	}
	return boldGreen + "$ " + entry + reset
}
