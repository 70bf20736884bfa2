package script

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-ci/berth/internal/job"
)

// wrapper runs a script in a subshell, and writes to the progress file when that starts and how it ends. The shell's own
// exit status proves nothing: a profile or $BASH_ENV can end the shell with 0 before it has read a line.
//
// The wrapper's standard error is dropped, since a shell that reports a killed subshell quotes all of its text.
// It does not `exit`, which would run ~/.bash_logout.
const wrapper = `{
set +e
trap 'exit 1' TERM
echo started >&9
(trap 'exit 1' TERM; eval %s) </dev/null 2>&8 8>&- 9>&-
echo "$?" >&9
} 9<>%s 8>&2 2>/dev/null
`

// progressSize is the size of the progress file. It is written beforehand, so that a script which fills the disk can still record its status.
const progressSize = 16

// posixFile is a script for bash or sh, and the file to which it reports its progress.
type posixFile struct {
	settings             job.Shell
	script, progressFile *os.File
}

// write puts the command inside the wrapper.
func (posix) write(dir string, command Command) (scriptFile, error) {
	progressFile, err := createWith(dir, ".berth.progress", strings.Repeat(" ", progressSize))
	if err != nil {
		return nil, err
	}
	wrapped := fmt.Sprintf(wrapper, Quote(string(command.Text)), Quote(progressFile.Name()))
	script, err := createWith(dir, ".berth.script", string(command.Startup)+wrapped)
	if err != nil {
		closeAndRemove(progressFile)
		return nil, err
	}
	return &posixFile{settings: command.Shell, script: script, progressFile: progressFile}, nil
}

func (f *posixFile) shell() (*exec.Cmd, error) {
	shell, err := findShell(f.settings.Name)
	if err != nil {
		return nil, err
	}
	args := []string{f.script.Name()}
	if f.settings.Login {
		args = slices.Insert(args, 0, "-l")
	}
	cmd := exec.Command(shell, args...)
	// A profile that ends in `exec bash` drops the arguments, and the new shell reads the script from its input.
	cmd.Stdin = f.script
	return cmd, nil
}

// findShell returns the path of the named shell. With no name it prefers bash to sh.
func findShell(name string) (string, error) {
	candidates := []string{name}
	if name == "" {
		// These are the places that gitlab-runner tries, in its order, so that an image gets the same shell from both.
		candidates = []string{"/usr/local/bin/bash", "/usr/bin/bash", "/bin/bash", "/usr/local/bin/sh", "/usr/bin/sh", "/bin/sh", "/busybox/sh", "sh"}
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("shell not found: tried %q", candidates)
}

func (f *posixFile) exitCode(shellStatus int) (int, error) {
	return exitCodeOf(f.progress(), shellStatus, f.settings)
}

func (f *posixFile) remove() {
	closeAndRemove(f.script)
	closeAndRemove(f.progressFile)
}

// progress is what the wrapper has recorded.
type progress struct {
	started, ended bool
	exitCode       int
}

// progress returns what the wrapper has recorded. It reads through the open file, which the script cannot have removed.
func (f *posixFile) progress() progress {
	text, _ := io.ReadAll(io.NewSectionReader(f.progressFile, 0, progressSize))
	words := strings.Fields(string(text))
	if len(words) < 2 {
		return progress{started: len(words) == 1}
	}
	exitCode, err := strconv.Atoi(words[1])
	return progress{started: true, ended: err == nil, exitCode: exitCode}
}

// exitCodeOf returns a script's exit code. That is 0 with no error only for a script that is known to have run to its end.
func exitCodeOf(recorded progress, shellStatus int, shell job.Shell) (int, error) {
	const lastOwnStatus = 128 // above it, the shell was killed
	switch {
	case recorded.ended:
		return recorded.exitCode, nil
	case recorded.started && shellStatus != 0, shellStatus > lastOwnStatus:
		return shellStatus, nil
	case recorded.started:
		return 0, errors.New("the shell ended without the script's exit code")
	case shell.Login:
		return shellStatus, fmt.Errorf("the login shell ended with exit code %d before it ran the script: "+
			"look for `exit` or `exec` in the profile of the user that runs jobs (~/.bash_profile, ~/.profile, ~/.bashrc, /etc/profile), "+
			"and in the file that BASH_ENV names", shellStatus)
	}
	return shellStatus, fmt.Errorf("the shell ended with exit code %d before it ran the script: "+
		"look for `exit` or `exec` in the file that BASH_ENV names", shellStatus)
}
