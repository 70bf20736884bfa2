// Package script writes a job's shell scripts and runs them, in this process or in another container.
package script

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/berth-ci/berth/internal/job"
)

// Script is one stage's commands.
type Script struct {
	Shell job.Shell
	Dir   string
	// Env holds "KEY=value" entries with valid names.
	Env []string
	// Files are written first, by the script's own user.
	Files   []File
	Entries []string
	// Epilogue runs after the last entry, and is not echoed.
	Epilogue string
}

// File is a file that a script needs.
type File struct{ Path, Content string }

const (
	boldGreen = "\x1b[32;1m"
	reset     = "\x1b[0;m"
)

// readBashEnv does what bash does at its start.
const readBashEnv = `if [ -n "${BASH_VERSION-}" ] && [ -r "$BASH_ENV" ]; then . "$BASH_ENV"; fi` + "\n"

// Command renders the script. A login shell starts without the job's variables, so that they cannot steer its profile.
func (s Script) Command() Command {
	command := Command{Shell: s.Shell, Text: []byte(s.Render())}
	switch {
	case !s.Shell.Login:
		command.Env = FilterEnv(s.Env)
	case s.hasVariable("BASH_ENV"):
		command.Startup = []byte("set +e\n" + s.exports() + readBashEnv)
	}
	return command
}

// FilterEnv returns the "KEY=value" entries without those that would keep any program from starting.
func FilterEnv(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		key, value, _ := strings.Cut(entry, "=")
		return !job.FitsEnvironment(key, value) || strings.Contains(value, "\x00")
	})
}

// Render returns the script's text. It needs no program but a POSIX shell, and mkdir if a file's folder is gone.
func (s Script) Render() string {
	var text strings.Builder
	for _, file := range s.Files {
		fmt.Fprintf(&text, "[ -d %[1]s ] || mkdir -p %[1]s\n", Quote(path.Dir(file.Path)))
		fmt.Fprintf(&text, "printf %%s %s >|%s\n", Quote(file.Content), Quote(file.Path))
	}
	if s.Shell.Trace {
		text.WriteString("set -x\n")
	}
	// Exports rather than the process's environment, so that they win over a login profile.
	// They come before errexit, so that a name which the shell keeps read-only only warns.
	text.WriteString(s.exports())
	text.WriteString("if (set -o pipefail) 2>/dev/null; then set -o pipefail; fi\nset -e +C\n")
	fmt.Fprintf(&text, "cd %s\n", Quote(s.Dir))
	for number, entry := range s.Entries {
		s.renderEntry(&text, number, strings.TrimSpace(entry))
	}
	text.WriteString(s.Epilogue)
	return text.String()
}

// exports returns the lines that export the job's variables.
func (s Script) exports() string {
	var text strings.Builder
	for _, variable := range s.Env {
		key, value, _ := strings.Cut(variable, "=")
		fmt.Fprintf(&text, "export %s=%s\n", key, Quote(value))
	}
	return text.String()
}

func (s Script) hasVariable(key string) bool {
	return slices.ContainsFunc(s.Env, func(entry string) bool { return strings.HasPrefix(entry, key+"=") })
}

// renderEntry writes the lines that echo and run one entry.
func (s Script) renderEntry(text *strings.Builder, number int, entry string) {
	if entry == "" {
		text.WriteString("echo\n")
		return
	}
	first, _, multiline := strings.Cut(entry, "\n")
	switch {
	case multiline && s.Shell.FoldEntries:
		// With no duration shown, the markers' times do not matter.
		section := fmt.Sprintf("0:script_entry_%d", number)
		echo(text, "section_start:"+section+"[hide_duration=true,collapsed=true]\r\x1b[0K"+boldGreen+"$ "+entry+reset+
			"\nsection_end:"+section+"\r\x1b[0K")
	case multiline:
		echo(text, boldGreen+"$ "+first+" # collapsed multi-line command"+reset)
	default:
		echo(text, boldGreen+"$ "+entry+reset)
	}
	text.WriteString(entry + "\n")
	if s.Shell.CheckEntries {
		text.WriteString(`berth_status=$?; [ "$berth_status" -eq 0 ] || exit "$berth_status"` + "\n")
	}
}

func echo(text *strings.Builder, line string) { fmt.Fprintf(text, "printf '%%s\\n' %s\n", Quote(line)) }

// Quote returns text as one word that a shell reads literally.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
