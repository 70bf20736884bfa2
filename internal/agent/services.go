package agent

import (
	"context"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

// noticeDelay is how long a service's exit can take to get from its runtime, through the manager, to the agent.
const noticeDelay = 3 * time.Second

// serviceWatcher follows the job's services, through their ports and through three files that the manager writes.
type serviceWatcher struct {
	noticeFile, endedFile, logsFile string
	// logged holds the parts of the notice that are in the log already.
	logged []string
	// stopCopier is nil unless the services' logs are being copied.
	stopCopier func()
}

// closedPorts holds the endpoints of each service that has not yet taken a connection on any, by its position in the plan.
type closedPorts map[int][]string

// awaitPorts waits for services to take a connection, and removes each from closed as it does.
// It returns when none is left or ctx ends. If some that are left have exited, it returns those at once.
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

// startCopyingLogs adds the services' lines to the job's log as they arrive.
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

// reportServices logs the manager's notice of services that have exited.
// If the job has failed or shows the services' logs, it first waits a few seconds for what may be on its way.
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
