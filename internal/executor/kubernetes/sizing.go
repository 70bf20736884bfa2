package kubernetes

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/sizehistory"
	"github.com/berth-ci/berth/internal/sizing"
)

// startSizing opens the history of jobs' sizes, if requests are sized.
func (e *Executor) startSizing(ctx context.Context) error {
	if !e.settings.Sizing.Enabled {
		return nil
	}
	if err := e.checkLowerBounds(ctx); err != nil {
		return err
	}
	isDenied := e.denied[kubeapi.FeatureSizing] != nil
	if isDenied {
		e.log.Warn("Missing RBAC: " + e.denied.Describe(kubeapi.FeatureSizing))
	}
	e.sizes = sizehistory.Open(ctx, sizehistory.Options{Pods: e.cache, Owner: e.owner, ManagerName: e.managerName, UsesSecret: !isDenied, Log: e.log})
	return nil
}

// checkLowerBounds fails if the cluster would accept a job's pod, but not once it is sized down, as a LimitRange can have it.
func (e *Executor) checkLowerBounds(ctx context.Context) error {
	usual, _, err := jobpod.UsualAndLargest(e.runner, e.agentImage)
	if err != nil {
		return nil //nolint:nilerr // real jobs may bring the variables that the sample lacks
	}
	smallest, err := jobpod.SmallestSizedPod(e.runner, e.agentImage)
	if err != nil {
		return err
	}
	refusalOf := func(pod *corev1.Pod) error {
		pod.Namespace = e.cache.Client.Namespace
		err := e.cache.Client.Do(ctx, kubeapi.Request{Call: kubeapi.CreatePod, Body: pod, DryRun: true})
		if err == nil || kubeapi.MayBeAcceptedLater(err) {
			return nil
		}
		return err
	}
	if err := refusalOf(smallest); err != nil && refusalOf(usual) == nil {
		return fmt.Errorf("a dry run shows that a job could be sized too small; raise min_memory_request or min_cpu_request in [runners.kubernetes.sizing]: %w", err)
	}
	return nil
}

// jobSize is what sizing has chosen for a job. It is zero where that is off.
type jobSize struct {
	sizing.Choice
	// isLarger means that the job is to request more of something than it would without sizing.
	isLarger bool
}

// chooseSize returns the job's requests, by its recent runs. Its error is a *job.Failure.
func (p *placement) chooseSize() (jobSize, error) {
	e := p.executor
	if e.sizes == nil {
		return jobSize{}, nil
	}
	bounds, unsized, err := e.template.SizingFor(p.plan)
	if err != nil {
		return jobSize{}, err
	}
	choice := sizing.Choose(e.sizes.Runs(sizing.KeyOf(p.plan)), bounds, unsized)
	return jobSize{Choice: choice, isLarger: choice.Exceeds(unsized)}, nil
}

// applySize gives the job's new pods the chosen requests, and tells its log and its agent. After the first time it does nothing.
func (p *placement) applySize() {
	size := p.chosenSize
	p.chosenSize = jobSize{}
	if len(size.Requests) > 0 {
		p.template = p.template.WithRequests(size.Requests)
	}
	if memory, isSized := size.Requests[corev1.ResourceMemory]; isSized {
		p.plan.Requests.Memory = memory.Value()
	}
	if cpu, isSized := size.Requests[corev1.ResourceCPU]; isSized {
		p.plan.Requests.Cores = cpu.AsApproximateFloat64()
	}
	for _, reason := range size.Reasons {
		p.logToJob(reason)
	}
}
