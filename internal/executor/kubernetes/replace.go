package kubernetes

import (
	"fmt"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// replacement is why a pod that cannot run its job is stopped, and what the next pod needs. A container's pull policy cannot be changed,
// and the kubelet tries a warm pod's new image only once.
type replacement struct {
	template *jobpod.Template
	// lines are for the job's log.
	lines []string
	// failure is the job's, if the pod that is stopped does not prove that it has run nothing.
	failure *job.Failure
}

// replacementFor returns nil unless another pod could do better than one that has not ended.
func (p *placement) replacementFor(pod *podcache.Pod) *replacement {
	switch {
	case pod.Terminating():
		return nil
	case pod.CouldNotChangeImage() || p.imageUnchanged:
		image := pod.Container(jobpod.BuildName).Image
		return &replacement{template: p.template, failure: job.Failf(gitlab.SystemFailure, "node %s did not start the image %q in the job's warm pod", pod.Node, image)}
	case p.plan == nil || time.Until(p.startDeadline()) < stopGrace+2*statusLag:
		return nil
	}
	return p.nextPullPolicies(pod)
}

// nextPullPolicies returns the replacement in which each image that could not be pulled has its next policy, or nil if none has one.
func (p *placement) nextPullPolicies(pod *podcache.Pod) *replacement {
	r := &replacement{template: p.template}
	for _, c := range pod.Containers {
		if !c.FailedToPull() {
			continue
		}
		if next, policy := r.template.AfterPullFailure(p.plan, c.Name); next != nil {
			r.template = next
			r.failure = job.Failf(gitlab.ImagePullFailure, "the image %q for the %s container cannot be pulled: %s", c.Image, c.Name, c.Message).WithCause(job.CauseRegistry)
			r.lines = append(r.lines, fmt.Sprintf("WARNING: Trying the pull policy %s, since %s", policy, r.failure.Message))
		}
	}
	if r.failure == nil {
		return nil
	}
	return r
}

// replaceIfNothingRan has the pod that was just stopped replaced, if it proves that it has run no hook or script.
func (p *placement) replaceIfNothingRan(r *replacement) {
	pod := p.lastState()
	if p.plan == nil || !pod.NeverRan() && !pod.AgentRanNothing() {
		return
	}
	p.podToReplace = pod
	p.template = r.template
	for _, line := range r.lines {
		p.logToJob(line)
	}
}

// awaitsServices reports whether the agent holds the job back, and leaves its log to the manager, until a service has started.
func (p *placement) awaitsServices(pod *podcache.Pod) bool {
	if p.plan == nil || !p.plan.MayPullServicesAgain() {
		return false
	}
	isPending := func(c podcache.Container) bool {
		return c.Kind == podcache.ServiceContainer && !c.Running && !c.Terminated
	}
	return slices.ContainsFunc(pod.Containers, isPending)
}
