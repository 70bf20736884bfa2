package script

import (
	"errors"
	"fmt"
	"io"
	"os"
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

// scriptFile is a script on disk, and the file to which it reports its progress.
type scriptFile struct{ script, progressFile *os.File }

// writeScriptFile writes a command, inside the wrapper, to a new file in dir.
func writeScriptFile(dir string, command Command) (*scriptFile, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil { // an earlier script may have removed it
		return nil, err
	}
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
	return &scriptFile{script: script, progressFile: progressFile}, nil
}

// createWith creates a temporary file with that content, and leaves it open at its start.
func createWith(dir, pattern, content string) (*os.File, error) {
	created, err := os.CreateTemp(dir, pattern)
	if err != nil {
		return nil, err
	}
	if _, err := created.WriteAt([]byte(content), 0); err != nil {
		closeAndRemove(created)
		return nil, err
	}
	return created, nil
}

func (f *scriptFile) remove() {
	closeAndRemove(f.script)
	closeAndRemove(f.progressFile)
}

func closeAndRemove(open *os.File) {
	_ = os.Remove(open.Name())
	_ = open.Close()
}

// progress is what the wrapper has recorded.
type progress struct {
	started, ended bool
	exitCode       int
}

// progress returns what the wrapper has recorded. It reads through the open file, which the script cannot have removed.
func (f *scriptFile) progress() progress {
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
