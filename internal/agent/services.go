package agent

import (
	"context"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

// noticeDelay is how long news of a service can take to go from its runtime, through the manager, to the agent.
const noticeDelay = 3 * time.Second

// services is what the agent knows of the job's services: their ports, and two files that the manager fills.
type services struct {
	noticeFile, logsFile string
	// stopShowing is nil unless the services' logs are being shown.
	stopShowing func()
}

// await reports whether one of a service's endpoints takes a connection before ctx ends. A service that has died
// never will, and the script can show what that means for the job, so a death ends the wait too.
func (s *services) await(ctx context.Context, endpoints ...string) bool {
	return eventually(ctx, func() bool { return slices.ContainsFunc(endpoints, listening) || readJobFile(s.noticeFile) != "" })
}

func listening(endpoint string) bool {
	conn, err := net.DialTimeout("tcp", endpoint, time.Second)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// showLogs adds the services' lines to the log as they arrive.
func (s *services) showLogs(log *joblog.Log) {
	ctx, cancel := context.WithCancel(context.Background())
	var shower sync.WaitGroup
	shower.Go(func() {
		stream, shown := log.Stream(joblog.Services, joblog.Stdout), job.ServiceLogCursor{}
		for more := true; more; {
			more = backoff.Sleep(ctx, job.ServiceLogInterval/4)
			_, _ = io.WriteString(stream, shown.Advance(readJobFile(s.logsFile)))
		}
	})
	s.stopShowing = func() {
		cancel()
		shower.Wait()
	}
}

func (s *services) hideLogs() {
	if s.stopShowing != nil {
		s.stopShowing()
	}
}

// explain adds what the manager has said. Where that may matter, it allows for news on its way.
func (s *services) explain(ctx context.Context, log *joblog.Log, failed bool) {
	switch {
	case s.stopShowing != nil:
		backoff.Sleep(ctx, job.ServiceLogInterval+noticeDelay)
		s.hideLogs()
	case failed:
		waiting, cancel := context.WithTimeout(ctx, noticeDelay)
		defer cancel()
		eventually(waiting, func() bool { return readJobFile(s.noticeFile) != "" })
	}
	if notice := readJobFile(s.noticeFile); notice != "" {
		log.Warnf("%s", notice)
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func eventually(ctx context.Context, holds func() bool) bool {
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 50*time.Millisecond) {
		if !backoff.Sleep(ctx, pause) {
			return false
		}
	}
	return true
}
