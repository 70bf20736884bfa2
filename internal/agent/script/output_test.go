package script

import (
	"bytes"
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

func TestHowLongOutputIsWaitedForAfterTheScriptHasEnded(t *testing.T) {
	const never = time.Hour
	for name, c := range map[string]struct {
		printsFor, closesAfter time.Duration
		stopped                bool
		want                   time.Duration
	}{
		"nothing holds the pipes":      {0, 0, false, 0},
		"a filter that ends":           {2500 * time.Millisecond, 2500 * time.Millisecond, false, 2500 * time.Millisecond},
		"a silent server":              {0, never, false, time.Second},
		"a server that goes quiet":     {2500 * time.Millisecond, never, false, 4 * time.Second},
		"a server that keeps printing": {time.Minute, never, false, 9 * time.Second},
		"the same, in a stopped job":   {time.Minute, never, true, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				closed := make(chan struct{})
				o := &output{stdout: &pipe{ended: closed}, stderr: &pipe{ended: closed}}
				began := time.Now()
				go func() {
					defer close(closed)
					for time.Since(began) < c.printsFor {
						time.Sleep(100 * time.Millisecond)
						o.stderr.reads.Add(1)
					}
					time.Sleep(c.closesAfter - time.Since(began))
				}()
				ctx, stop := context.WithCancel(t.Context())
				defer stop()
				if c.stopped {
					stop()
				}

				o.await(ctx)
				if took := time.Since(began); took != c.want {
					t.Errorf("waited %s, want %s", took, c.want)
				}
				<-closed
			})
		})
	}
}

// slowWriter takes its time over each write, which lets another pipe's copy overtake.
type slowWriter struct{ to io.Writer }

func (w slowWriter) Write(p []byte) (int, error) {
	time.Sleep(20 * time.Millisecond)
	return w.to.Write(p)
}

func TestStandardErrorWaitsForEarlierOutputWhereScriptsAddMasks(t *testing.T) {
	var logged bytes.Buffer
	log := joblog.New(&logged, joblog.Options{AddsMasks: true})
	local := NewLocal(t.TempDir(), slowWriter{log.Stream(joblog.Commands, joblog.Stdout)}, log.Stream(joblog.Commands, joblog.Stderr), nil)
	script := Script{Shell: job.Shell{AddsMasks: true}, Dir: "/", Entries: []string{"echo ::add-mask::$((6*7))", "echo is $((6*7)) >&2"}}
	_, err := local.Run(t.Context(), script.Command())
	local.Close()
	if err != nil || !strings.Contains(logged.String(), "is [MASKED]") {
		t.Errorf("got %v and %q", err, &logged)
	}
}
