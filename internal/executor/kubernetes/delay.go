package kubernetes

import (
	"context"
	"time"

	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
	"github.com/berth-ci/berth/internal/job"
)

// usualStartTime is how long a pod may take to be scheduled, and then to start, before the job is told that it waits.
const usualStartTime = 6 * time.Second

// startProgress is what has been seen and said of the current pod's start.
type startProgress struct {
	// stepBegan is when the pod was first seen, and then when it was first seen on a node.
	stepBegan time.Time
	hasNode   bool
	// warning is what the pod's events said when they were read, which eventsRead says they were.
	warning    podWarning
	eventsRead bool
	// toldAgent is the delay that is in the pod's annotation.
	toldAgent string
}

// reportDelay says what keeps the pod from starting, if anything. Once the agent has the job's log, only it can write there.
func (p *placement) reportDelay(ctx context.Context, pod *podcache.Pod, now time.Time) {
	delay := p.delayOf(ctx, pod, now)
	p.observer.Waiting(delay)
	if !delay.IsZero() && p.agentHasLog(pod) {
		p.tellAgent(ctx, p.record.Mask(delay.LogLine()))
	}
}

// delayOf returns what keeps the pod from starting. It is zero for a pod that has started, or is no slower than usual.
func (p *placement) delayOf(ctx context.Context, pod *podcache.Pod, now time.Time) job.Delay {
	progress := &p.progress
	if hasNode := pod.Node != ""; progress.stepBegan.IsZero() || hasNode != progress.hasNode {
		progress.stepBegan = now
		progress.hasNode = hasNode
	}
	if pod.Started() || pod.Terminating() {
		return job.Delay{}
	}
	if delay := pod.ReportedDelay(); !delay.IsZero() {
		return delay
	}
	if now.Sub(progress.stepBegan) < usualStartTime {
		return job.Delay{}
	}
	if !progress.eventsRead && pod.MayWaitForVolume() && p.mayReadEvents() {
		progress.eventsRead = true
		progress.warning = p.executor.clusters.events.readEarly(ctx, p.client, pod)
	}
	if !pod.EverStarted && progress.warning.isAboutVolume {
		return job.Delay{For: "a volume", Detail: "node " + pod.Node + " reports " + progress.warning.text}
	}
	return pod.PresumedDelay()
}

func (p *placement) mayReadEvents() bool {
	wanted := p.executor.settings.PrintPodWarningEvents
	return p.cache.Allows(kubeapi.FeatureEvents) && (wanted == nil || *wanted)
}

// tellAgent puts the line in the pod's annotation, which the kubelet passes on. A line that is much like the last is not sent.
func (p *placement) tellAgent(ctx context.Context, line string) {
	if job.SameButForNumbers(line, p.progress.toldAgent) || !p.cache.Allows(kubeapi.FeatureServiceNotices) {
		return
	}
	patch := kubeapi.AnnotationPatch("", map[string]*string{jobpod.DelayAnnotation: &line})
	err := p.client.Do(ctx, kubeapi.Request{Call: kubeapi.PatchPod, Name: p.Name, Patch: patch})
	if err == nil || !kubeapi.IsTransient(err) {
		p.progress.toldAgent = line
	}
}
