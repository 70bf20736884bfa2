package sshlink

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/berth-ci/berth/internal/agent/script"
)

// ExitError is a command that ran and failed.
type ExitError struct {
	Status int
	Output string
}

func (e *ExitError) Error() string { return fmt.Sprintf("exit status %d: %q", e.Status, e.Output) }

// Run runs a script in sh, and returns the last line of its output. Input may be nil.
// If ctx ends first, the whole link is disconnected.
func (l *Link) Run(ctx context.Context, text string, input io.Reader) (string, error) {
	session, err := l.session(ctx)
	if err != nil {
		return "", err
	}
	defer session.Close()
	stopWatching := context.AfterFunc(ctx, l.Disconnect)
	defer stopWatching()

	var stdout, stderr tailBuffer
	session.Stdin = input
	session.Stdout = &stdout
	session.Stderr = &stderr
	err = session.Run(shellCommand(text))
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
		err = &ExitError{Status: exit.ExitStatus(), Output: strings.TrimSpace(string(stdout) + string(stderr))}
	}
	return lastLine(string(stdout)), err
}

// OneLine joins commands into a script without a line break, which csh would refuse as the user's login shell.
func OneLine(commands ...string) string { return strings.Join(commands, "; ") }

// shellCommand returns a command that runs a script in sh, whatever the user's login shell is.
func shellCommand(text string) string { return "sh -c " + script.Quote(text) }

// lastLine returns the last line that is not blank. A login script may print others before it.
func lastLine(output string) string {
	output = strings.TrimSpace(output)
	return output[strings.LastIndexByte(output, '\n')+1:]
}

// tailBuffer keeps the last 1,000 bytes that are written to it.
type tailBuffer []byte

func (t *tailBuffer) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(len(*t)-1000, 0):]
	return len(p), nil
}
