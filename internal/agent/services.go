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

// serviceWatcher is what the agent knows of the job's services: their ports, and three files that the manager fills.
type serviceWatcher struct {
	noticeFile, endedFile, logsFile string
	// logged are the parts of the notice that are in the log already.
	logged []string
	// stopCopier is nil unless the services' logs are being shown.
	stopCopier func()
}

// closedPorts holds the endpoints of each service that has not yet taken a connection on any, by its position in the plan.
type closedPorts map[int][]string

// awaitPorts removes each service from closed as it takes a connection. It returns when none is left or ctx ends,
// or else with those that are left and have ended, and so never will.
func (s *serviceWatcher) awaitPorts(ctx context.Context, closed closedPorts) (ended job.EndedServices) {
	pollUntil(ctx, func() bool {
		for position, endpoints := range closed {
			if slices.ContainsFunc(endpoints, isListening) {
				delete(closed, position)
			}
		}
		ended = job.DecodeEndedServices(readJobFile(s.endedFile))
		maps.DeleteFunc(ended, func(position int, _ string) bool { return closed[position] == nil })
		return len(closed) == 0 || len(ended) > 0
	})
	return ended
}

func isListening(endpoint string) bool {
	conn, err := net.DialTimeout("tcp", endpoint, time.Second)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// startCopyingLogs adds the services' lines to the log as they arrive.
func (s *serviceWatcher) startCopyingLogs(log *joblog.Log) {
	ctx, cancel := context.WithCancel(context.Background())
	var copier sync.WaitGroup
	copier.Go(func() {
		stream := log.Stream(joblog.Services, joblog.Stdout)
		cursor := job.ServiceLogCursor{}
		for more := true; more; {
			more = backoff.Sleep(ctx, job.ServiceLogInterval/4)
			newLines := cursor.Advance(readJobFile(s.logsFile))
			_, _ = io.WriteString(stream, newLines)
		}
	})
	s.stopCopier = func() {
		cancel()
		copier.Wait()
	}
}

func (s *serviceWatcher) stopCopyingLogs() {
	if s.stopCopier != nil {
		s.stopCopier()
	}
}

// reportServices adds what the manager has said. Where that may matter, it allows for news on its way.
func (s *serviceWatcher) reportServices(ctx context.Context, log *joblog.Log, failed bool) {
	switch {
	case s.stopCopier != nil:
		backoff.Sleep(ctx, job.ServiceLogInterval+noticeDelay)
		s.stopCopyingLogs()
	case failed:
		waiting, cancel := context.WithTimeout(ctx, noticeDelay)
		defer cancel()
		pollUntil(waiting, func() bool { return readJobFile(s.noticeFile) != "" })
	}
	notice := readJobFile(s.noticeFile)
	for _, part := range s.logged {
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

func pollUntil(ctx context.Context, condition func() bool) bool {
	for pause := time.Millisecond; !condition(); pause = min(2*pause, 50*time.Millisecond) {
		if !backoff.Sleep(ctx, pause) {
			return false
		}
	}
	return true
}
