package jobexec

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func sh(script string) []string { return []string{"sh", "-c", script} }

func TestWithoutATTYTheStreamsStayApart(t *testing.T) {
	var stdout, stderr strings.Builder
	command := Command{Argv: sh(`cat; echo "$WORD" >&2; exit 3`), Stdin: strings.NewReader("input"), Stdout: &stdout, Stderr: &stderr}
	code, err := Local(t.Context(), Process{Env: []string{"WORD=word"}}, command)
	if code != 3 || err != nil || stdout.String() != "input" || stderr.String() != "word\n" {
		t.Errorf("got code %d, error %v, output %q and %q", code, err, &stdout, &stderr)
	}
}

func TestInputThatNeverEndsDoesNotHoldUpTheExitCode(t *testing.T) {
	for _, tty := range []bool{false, true} {
		input, keyboard := io.Pipe()
		code, err := Local(t.Context(), Process{}, Command{Argv: sh("kill -TERM $$"), Stdin: input, Stdout: io.Discard, Stderr: io.Discard, TTY: tty})
		if code != 143 || err != nil {
			t.Errorf("with TTY %t, got code %d and error %v", tty, code, err)
		}
		_ = keyboard.Close()
	}
}

func TestATTYHasItsSizeAndInput(t *testing.T) {
	sizes := make(chan Size, 1)
	sizes <- Size{Columns: 132, Rows: 43}
	var output strings.Builder
	code, err := Local(t.Context(), Process{}, Command{
		Argv:   sh(`until [ "$(stty size)" = "43 132" ]; do sleep 0.01; done; read word; echo "got $word" >&2`),
		Stdin:  strings.NewReader("this\n"),
		Stdout: &output,
		TTY:    true,
		Resize: sizes,
	})
	if code != 0 || err != nil || !strings.HasSuffix(output.String(), "got this\r\n") {
		t.Errorf("got code %d, error %v and output %q", code, err, &output)
	}
}

func TestAProcessThatIgnoresTheHangupIsKilled(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancelCause(t.Context())
	cause := errors.New("the job has ended")
	screen, output := io.Pipe()
	var pid int
	go func() {
		line, _ := bufio.NewReader(screen).ReadString('\n')
		pid, _ = strconv.Atoi(strings.TrimSpace(line))
		cancel(cause)
	}()
	_, err := Local(ctx, Process{}, Command{Argv: sh(`trap "" HUP; echo $$; exec sleep 600`), Stdout: output, TTY: true})
	if !errors.Is(err, cause) {
		t.Errorf("got %v", err)
	}
	if err := syscall.Kill(pid, 0); !errors.Is(err, syscall.ESRCH) {
		t.Errorf("looking for process %d: got %v", pid, err)
	}
}

func TestAMissingProgramIsAnError(t *testing.T) {
	_, err := Local(t.Context(), Process{}, Command{Argv: []string{"/no/such/program"}, Stdout: io.Discard, TTY: true})
	if !errors.Is(err, syscall.ENOENT) {
		t.Errorf("got %v", err)
	}
}

// pager takes its first write only when the command has long exited.
type pager struct {
	firstWrite func()
	text       []byte
}

func (p *pager) Write(text []byte) (int, error) {
	if p.text == nil {
		p.firstWrite()
	}
	p.text = append(p.text, text...)
	return len(text), nil
}

func TestASlowReaderGetsAllOutputAndABackgroundProcessHoldsNothingUp(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for exitGrace")
	}
	t.Parallel()
	for _, tty := range []bool{false, true} {
		t.Run(strconv.FormatBool(tty), func(t *testing.T) {
			t.Parallel()
			input, keyboard := io.Pipe()
			defer keyboard.Close()
			output := &pager{firstWrite: func() {
				_, _ = io.WriteString(keyboard, "\n")
				time.Sleep(exitGrace + time.Second/2)
			}}
			command := Command{Argv: sh(`sleep 600 & echo first; read line; printf last`), Stdin: input, Stdout: output, Stderr: io.Discard, TTY: tty}
			code, err := Local(t.Context(), Process{KillsSession: true}, command)
			if code != 0 || err != nil || !strings.HasSuffix(string(output.text), "last") {
				t.Errorf("got code %d, error %v and output %q", code, err, output.text)
			}
		})
	}
}
