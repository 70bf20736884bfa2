package kubernetes

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/job"
)

// maxLogRead bounds one reading of a container's last lines.
const maxLogRead = 4 << 20

// tellOfServices passes a service's death on to the agent, which is the log's writer, by way of an annotation.
func (p *placement) tellOfServices(ctx context.Context, pod *podState) {
	notice := pod.deadServices()
	if notice == p.notice || notice == "" || pod.going() {
		return
	}
	p.notice, notice = notice, p.record.Mask(notice)
	e := p.executor
	e.log.Info("Job's service has died", "job", p.record.ID, "notice", notice)
	if !p.view.allows(serviceNotices) {
		return
	}
	patch := annotationPatch("", map[string]*string{jobpod.NoticeAnnotation: &notice})
	if err := p.client.do(ctx, request{call: patchPod, name: p.name, patch: patch}); err != nil {
		e.log.Warn("Job could not be told of its service's death", "job", p.record.ID, "error", err)
	}
}

// relayServiceLogs passes the services' last lines on in the same way, for a job that asked for them.
func (p *placement) relayServiceLogs(ctx context.Context, pod *podState) {
	if !p.record.DebugServices || !p.view.allows(serviceNotices) || time.Since(p.relayedAt) < job.ServiceLogInterval || pod.going() {
		return
	}
	p.relayedAt = time.Now()
	var logs []job.ServiceLog
	for _, container := range pod.containers {
		if container.kind == serviceContainer && (container.running || container.terminated) {
			lines, err := p.client.lastLines(ctx, p.name, container.name)
			if err != nil {
				p.executor.log.Debug("A service's log could not be read", "job", p.record.ID, "error", err)
			}
			logs = append(logs, job.ServiceLog{Name: container.name, Lines: lines})
		}
	}
	if encoded := p.record.EncodeServiceLogs(logs); encoded != p.relayed {
		patch := annotationPatch("", map[string]*string{jobpod.ServiceLogsAnnotation: &encoded})
		if p.client.do(ctx, request{call: patchPod, name: p.name, patch: patch}) == nil {
			p.relayed = encoded
		}
	}
}

func (c *client) lastLines(ctx context.Context, pod, container string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, statusLag)
	defer cancel()
	r := request{call: getPodLog, name: pod}
	prepared, err := c.prepare(ctx, r)
	if err != nil {
		return nil, err
	}
	stream, err := prepared.Param("container", container).Param("timestamps", "true").Param("tailLines", strconv.Itoa(job.ServiceLogLines)).Stream(ctx)
	if err != nil {
		return nil, c.account(r, 0, err)
	}
	defer stream.Close()
	lines, err := io.ReadAll(io.LimitReader(stream, maxLogRead))
	return lines[:bytes.LastIndexByte(lines, '\n')+1], c.account(r, http.StatusOK, err) // a line that was cut may hold part of a secret
}
