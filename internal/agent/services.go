package agent

import (
	"context"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

// noticeDelay is how long news of a service can take to go from its runtime, through the manager, to the agent.
const noticeDelay = 3 * time.Second

// services is what the agent knows of the job's services: their ports, and three files that the manager fills.
type services struct {
	noticeFile, endedFile, logsFile string
	// shown are the parts of the notice that are in the log already.
	shown []string
	// stopShowing is nil unless the services' logs are being shown.
	stopShowing func()
}

// closedPorts holds the endpoints of each service that has not yet taken a connection on any, by its position in the plan.
type closedPorts map[int][]string

// await removes each service from closed as it takes a connection. It returns when none is left or ctx ends,
// or else with those that are left and have ended, and so never will.
func (s *services) await(ctx context.Context, closed closedPorts) (ended job.EndedServices) {
	eventually(ctx, func() bool {
		for position, endpoints := range closed {
			if slices.ContainsFunc(endpoints, listening) {
				delete(closed, position)
			}
		}
		ended = job.DecodeEndedServices(readJobFile(s.endedFile))
		maps.DeleteFunc(ended, func(position int, _ string) bool { return closed[position] == nil })
		return len(closed) == 0 || len(ended) > 0
	})
	return ended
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
		stream := log.Stream(joblog.Services, joblog.Stdout)
		cursor := job.ServiceLogCursor{}
		for more := true; more; {
			more = backoff.Sleep(ctx, job.ServiceLogInterval/4)
			newLines := cursor.Advance(readJobFile(s.logsFile))
			_, _ = io.WriteString(stream, newLines)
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
	notice := readJobFile(s.noticeFile)
	for _, part := range s.shown {
		notice = strings.Replace(notice, part, "", 1)
	}
	notice = strings.TrimSpace(notice)
	if notice != "" {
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
