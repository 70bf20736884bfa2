package agent

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

func TestOnlyAServicesOwnEndStopsTheWaitForIt(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	open, shut := []string{listener.Addr().String()}, []string{"127.0.0.1:0"}
	s := serviceWatcher{endedFile: filepath.Join(t.TempDir(), "ended")}
	if err := os.WriteFile(s.endedFile, []byte(job.EndedServices{1: "it ended"}.Encode()), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name         string
		closed, left closedPorts
		ended        job.EndedServices
		timesOut     bool
	}{
		{"another has ended", closedPorts{0: shut}, closedPorts{0: shut}, job.EndedServices{}, true},
		{"it has ended while another is slow", closedPorts{0: shut, 1: shut}, closedPorts{0: shut, 1: shut}, job.EndedServices{1: "it ended"}, false},
		{"its port is open", closedPorts{1: open}, closedPorts{}, job.EndedServices{}, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			limit := time.Minute
			if c.timesOut {
				limit = 50 * time.Millisecond
			}
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			ended := s.awaitPorts(ctx, c.closed)
			if diff := cmp.Diff(c.ended, ended) + cmp.Diff(c.left, c.closed); diff != "" || (ctx.Err() != nil) != c.timesOut {
				t.Errorf("the wait ended with %v\n%s", ctx.Err(), diff)
			}
		})
	}
}

func TestOnlyAFailedJobWaitsForTheManagersNoticeOfAService(t *testing.T) {
	for name, c := range map[string]struct {
		failed       bool
		arrivesAfter time.Duration
		shown        bool
		longestWait  time.Duration
	}{
		"a success does not wait":    {false, time.Second, false, 0},
		"a failure waits for it":     {true, time.Second, true, 1100 * time.Millisecond},
		"but only for a few seconds": {true, time.Minute, false, noticeDelay},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := servicesIn(t.TempDir())
				defer time.AfterFunc(c.arrivesAfter, func() { _ = publishFile(s.noticeFile, []byte("postgres ended")) }).Stop()
				var logged strings.Builder
				began := time.Now()
				s.reportServices(t.Context(), joblog.New(&logged, joblog.Options{}), c.failed)
				if took := time.Since(began); took > c.longestWait || strings.Contains(logged.String(), "postgres ended") != c.shown {
					t.Errorf("after %s the log has %q", took, logged.String())
				}
			})
		})
	}
}

func TestAServicesLastLinesAreWaitedForAndEachIsShownOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const first, last = "db 2026-01-01T00:00:01Z starting\n", "db 2026-01-01T00:00:02Z stopping\n"
		s := servicesIn(t.TempDir())
		var logged strings.Builder
		log := joblog.New(&logged, joblog.Options{})
		s.startCopyingLogs(log)
		must(t, publishFile(s.logsFile, []byte(first)))
		time.Sleep(time.Minute)
		time.AfterFunc(job.ServiceLogInterval, func() { _ = publishFile(s.logsFile, []byte(first+last)) })
		s.reportServices(t.Context(), log, false)
		expectEqual(t, "log", "[service:db] starting\n[service:db] stopping\n", logged.String())
	})
}
