package script

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// posix is the dialect of bash and sh.
type posix struct{}

func (posix) cannotExecute() int { return 126 }

// readBashEnv does what bash does at its start.
const readBashEnv = `if [ -n "${BASH_VERSION-}" ] && [ -r "$BASH_ENV" ]; then . "$BASH_ENV"; fi` + "\n"

// exportLines exports each line of a file that is an assignment to a valid name.
const exportLines = `[ ! -f %[1]s ] || while IFS= read -r berth_line || [ -n "$berth_line" ]; do
	case ${berth_line%%%%=*} in
	"$berth_line" | "" | [0-9]* | *[!A-Za-z0-9_]*) ;;
	*) export "$berth_line" ;;
	esac
done <%[1]s
`

// render starts a login shell without the job's variables, so that they cannot steer its profile.
func (p posix) render(s Script) Command {
	command := Command{Shell: s.Shell, Text: []byte(p.text(s))}
	switch {
	case !s.Shell.Login:
		command.Env = FilterEnv(s.Env)
	case hasVariable(s.Env, "BASH_ENV"):
		command.Startup = []byte("set +e\n" + p.exports(s.Env) + readBashEnv)
	}
	return command
}

// text returns the script's text. It needs no program but a POSIX shell, mkdir if a file's folder is gone, and rm if a file is read-only.
func (p posix) text(s Script) string {
	var text strings.Builder
	for _, file := range s.Files {
		fmt.Fprintf(&text, "[ -d %[1]s ] || mkdir -p %[1]s\n", Quote(path.Dir(file.Path)))
		fmt.Fprintf(&text, "[ -w %[1]s ] || [ ! -e %[1]s ] || rm -f %[1]s\n", Quote(file.Path))
		fmt.Fprintf(&text, "printf %%s %s >|%s\n", Quote(file.Content), Quote(file.Path))
	}
	if s.Shell.Trace {
		text.WriteString("set -x\n")
	}
	// Exports rather than the process's environment, so that they win over a login profile.
	// They come before errexit, so that a name which the shell keeps read-only only warns.
	text.WriteString(p.exports(s.Env))
	if s.EnvFile != "" {
		fmt.Fprintf(&text, exportLines, Quote(s.EnvFile))
	}
	text.WriteString("if (set -o pipefail) 2>/dev/null; then set -o pipefail; fi\nset -e +C\n")
	fmt.Fprintf(&text, "cd %s\n", Quote(s.Dir))
	for number, entry := range s.Entries {
		entry = strings.TrimSpace(entry)
		fmt.Fprintf(&text, "printf '%%s\\n' %s\n%s\n", Quote(s.echoOf(number, entry)), entry)
		if s.Shell.CheckEntries {
			text.WriteString(`berth_status=$?; [ "$berth_status" -eq 0 ] || exit "$berth_status"` + "\n")
		}
	}
	if s.StateFile != "" {
		text.WriteString(p.saveState(s.StateFile) + "\n")
	}
	return text.String()
}

// exports returns the lines that export the job's variables.
func (posix) exports(env []string) string {
	var text strings.Builder
	for _, variable := range env {
		key, value, _ := strings.Cut(variable, "=")
		fmt.Fprintf(&text, "export %s=%s\n", key, Quote(value))
	}
	return text.String()
}

// saveState returns the command that writes a Script's StateFile. It never fails.
func (posix) saveState(file string) string {
	return "{ umask && env -0; } >|" + Quote(file) + " 2>/dev/null || :"
}

func hasVariable(env []string, key string) bool {
	return slices.ContainsFunc(env, func(entry string) bool { return strings.HasPrefix(entry, key+"=") })
}

// Quote returns text as one word that a POSIX shell reads literally.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
