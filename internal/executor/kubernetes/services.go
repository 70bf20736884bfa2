package kubernetes

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/job"
)

// maxLogRead bounds one reading of a container's last lines.
const maxLogRead = 4 << 20

// reportEndedServices tells the agent, which writes the job's log, of services that have exited. It does so in the pod's annotations,
// and returns false if that must be tried again.
func (p *placement) reportEndedServices(ctx context.Context, pod *podState) (reported bool) {
	var fresh []containerState
	for _, c := range pod.containers {
		if c.kind == serviceContainer && c.terminated && (c.exitCode != 0 || c.healthChecked) && p.endedServices[c.position] == "" {
			fresh = append(fresh, c)
		}
	}
	if len(fresh) == 0 || pod.terminating() {
		return true
	}
	e := p.executor
	ended := job.EndedServices{}
	maps.Copy(ended, p.endedServices)
	for _, c := range fresh {
		ended[c.position] = p.record.Mask(c.describeServiceExit(p.lastLinesOf(ctx, c)))
	}
	if p.cache.allows(featureServiceNotices) {
		patch := annotationPatch("", map[string]*string{
			jobpod.NoticeAnnotation:        new(p.record.Mask(pod.describeFailedServices())),
			jobpod.EndedServicesAnnotation: new(ended.Encode()),
		})
		err := p.client.do(ctx, request{call: patchPod, name: p.name, patch: patch})
		if err != nil && isTransient(err) {
			return false
		}
		if err != nil {
			e.log.Warn("Job could not be told of its service's death", "job", p.record.ID, "error", err)
		}
	}
	for _, c := range fresh {
		e.log.Info("Job's service has died", "job", p.record.ID, "notice", ended[c.position])
	}
	p.endedServices = ended
	return true
}

// lastLinesOf returns the end of a terminated container's log. The kubelet puts that in the status only after a failure.
func (p *placement) lastLinesOf(ctx context.Context, c containerState) string {
	if c.exitCode != 0 || !p.cache.allows(featureServiceLogs) {
		return lastLines(c.message)
	}
	const count, maxBytes = 20, 2 << 10
	lines, err := p.client.tailLog(ctx, p.name, c.name, count, false)
	if err != nil {
		p.executor.log.Debug("A container's log could not be read", "job", p.record.ID, "error", err)
	}
	text := strings.TrimSpace(p.record.Mask(string(lines)))
	return strings.ToValidUTF8(text[max(len(text)-maxBytes, 0):], "")
}

// forwardServiceLogs passes the services' last lines to the agent in an annotation, for a job that sets CI_DEBUG_SERVICES.
func (p *placement) forwardServiceLogs(ctx context.Context, pod *podState) {
	if !p.record.DebugServices || !p.cache.allows(featureServiceNotices) || time.Since(p.logsReadAt) < job.ServiceLogInterval || pod.terminating() {
		return
	}
	p.logsReadAt = time.Now()
	var logs []job.ServiceLog
	for _, container := range pod.containers {
		if container.kind == serviceContainer && (container.running || container.terminated) {
			lines, err := p.client.tailLog(ctx, p.name, container.name, job.ServiceLogLines, true)
			if err != nil {
				p.executor.log.Debug("A service's log could not be read", "job", p.record.ID, "error", err)
			}
			logs = append(logs, job.ServiceLog{Name: container.name, Lines: lines})
		}
	}
	if encoded := p.record.EncodeServiceLogs(logs); encoded != p.forwardedLogs {
		patch := annotationPatch("", map[string]*string{jobpod.ServiceLogsAnnotation: &encoded})
		err := p.client.do(ctx, request{call: patchPod, name: p.name, patch: patch})
		if err == nil {
			p.forwardedLogs = encoded
		}
	}
}

// tailLog returns the last whole lines of a container's log.
func (c *client) tailLog(ctx context.Context, pod, container string, count int, timestamps bool) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, statusLag)
	defer cancel()
	r := request{call: getPodLog, name: pod}
	prepared, err := c.buildRequest(ctx, r)
	if err != nil {
		return nil, err
	}
	stream, err := prepared.
		Param("container", container).
		Param("timestamps", strconv.FormatBool(timestamps)).
		Param("tailLines", strconv.Itoa(count)).
		Stream(ctx)
	if err != nil {
		return nil, c.recordResult(r, 0, err)
	}
	defer stream.Close()
	lines, err := io.ReadAll(io.LimitReader(stream, maxLogRead))
	whole := lines[:bytes.LastIndexByte(lines, '\n')+1] // a line that was cut may hold part of a secret
	return whole, c.recordResult(r, http.StatusOK, err)
}
