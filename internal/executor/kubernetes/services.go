package kubernetes

import (
	"context"
	"maps"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
	"github.com/berth-ci/berth/internal/job"
)

// reportEndedServices tells the agent, which writes the job's log, of services that have exited. It does so in the pod's annotations,
// and returns false if that must be tried again.
func (p *placement) reportEndedServices(ctx context.Context, pod *podcache.Pod) (reported bool) {
	var fresh []podcache.Container
	for _, c := range pod.Containers {
		if c.Kind == podcache.ServiceContainer && c.Terminated && (c.ExitCode != 0 || c.HealthChecked) && p.endedServices[c.Position] == "" {
			fresh = append(fresh, c)
		}
	}
	if len(fresh) == 0 || pod.Terminating() {
		return true
	}
	e := p.executor
	ended := job.EndedServices{}
	maps.Copy(ended, p.endedServices)
	for _, c := range fresh {
		ended[c.Position] = p.record.Mask(c.DescribeServiceExit(p.lastLinesOf(ctx, c)))
	}
	if p.cache.Allows(kubeapi.FeatureServiceNotices) {
		patch := kubeapi.AnnotationPatch("", map[string]*string{
			jobpod.NoticeAnnotation:        new(p.record.Mask(pod.DescribeFailedServices())),
			jobpod.EndedServicesAnnotation: new(ended.Encode()),
		})
		err := p.client.Do(ctx, kubeapi.Request{Call: kubeapi.PatchPod, Name: p.Name, Patch: patch})
		if err != nil && kubeapi.IsTransient(err) {
			return false
		}
		if err != nil {
			e.log.Warn("Job could not be told of its service's death", "job", p.record.ID, "error", err)
		}
	}
	for _, c := range fresh {
		e.log.Info("Job's service has died", "job", p.record.ID, "notice", ended[c.Position])
	}
	p.endedServices = ended
	return true
}

// lastLinesOf returns the end of a terminated container's log. The kubelet puts that in the status only after a failure.
func (p *placement) lastLinesOf(ctx context.Context, c podcache.Container) string {
	if c.ExitCode != 0 || !p.cache.Allows(kubeapi.FeatureServiceLogs) {
		return podcache.LastLines(c.Message)
	}
	const count, maxBytes = 20, 2 << 10
	lines, err := p.client.TailLog(ctx, p.Name, c.Name, count, false)
	if err != nil {
		p.executor.log.Debug("A container's log could not be read", "job", p.record.ID, "error", err)
	}
	text := strings.TrimSpace(p.record.Mask(string(lines)))
	return strings.ToValidUTF8(text[max(len(text)-maxBytes, 0):], "")
}

// forwardServiceLogs passes the services' last lines to the agent in an annotation, for a job that sets CI_DEBUG_SERVICES.
func (p *placement) forwardServiceLogs(ctx context.Context, pod *podcache.Pod) {
	if !p.record.DebugServices || !p.cache.Allows(kubeapi.FeatureServiceNotices) || time.Since(p.logsReadAt) < job.ServiceLogInterval || pod.Terminating() {
		return
	}
	p.logsReadAt = time.Now()
	var logs []job.ServiceLog
	for _, container := range pod.Containers {
		if container.Kind == podcache.ServiceContainer && (container.Running || container.Terminated) {
			lines, err := p.client.TailLog(ctx, p.Name, container.Name, job.ServiceLogLines, true)
			if err != nil {
				p.executor.log.Debug("A service's log could not be read", "job", p.record.ID, "error", err)
			}
			logs = append(logs, job.ServiceLog{Name: container.Name, Lines: lines})
		}
	}
	if encoded := p.record.EncodeServiceLogs(logs); encoded != p.forwardedLogs {
		patch := kubeapi.AnnotationPatch("", map[string]*string{jobpod.ServiceLogsAnnotation: &encoded})
		err := p.client.Do(ctx, kubeapi.Request{Call: kubeapi.PatchPod, Name: p.Name, Patch: patch})
		if err == nil {
			p.forwardedLogs = encoded
		}
	}
}
