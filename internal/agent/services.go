package agent

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

// noticeDelay is how long a service's death can take to go from the kubelet, through the manager, to the agent.
const noticeDelay = 3 * time.Second

// awaitServices returns once each service's image is there and its container starts, and its port, if it named one, is open.
func awaitServices(ctx context.Context, services []job.Container, log *joblog.Log) error {
	started := func(mark string) bool {
		_, err := os.Stat(filepath.Join(job.StartedDir, mark))
		return err == nil
	}
	// A sandbox may hide the marks. The helper's own shows whether this one does.
	visible := started(job.HelperMark)
	for position, service := range services {
		log.Printf("Waiting for service %s...", service.Image)
		if visible && !eventually(ctx, func() bool { return started(job.ServiceMark(position)) }) {
			return context.Cause(ctx)
		}
	}
	for _, service := range services {
		if service.HealthPort == 0 {
			continue
		}
		// A service that has died will never open its port, and the script can show what that means for the job.
		if !eventually(ctx, func() bool { return listening(ctx, service.HealthPort) || readNotice(ctx, false) != "" }) {
			log.Warnf("Service %s did not open port %d", service.Image, service.HealthPort)
			return context.Cause(ctx)
		}
	}
	return nil
}

func listening(ctx context.Context, port int) bool {
	var dialer net.Dialer
	conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort("localhost", strconv.Itoa(port)))
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// readNotice returns what the manager has said about the services. With wait, it allows for news on its way.
func readNotice(ctx context.Context, wait bool) string {
	patience := time.Duration(0)
	if wait {
		patience = noticeDelay
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var notice []byte
	eventually(ctx, func() bool {
		notice, _ = os.ReadFile(job.NoticeFile)
		return len(notice) > 0
	})
	return string(notice)
}

func eventually(ctx context.Context, holds func() bool) bool {
	for !holds() {
		if !backoff.Sleep(ctx, 50*time.Millisecond) {
			return false
		}
	}
	return true
}
