// Package warmpods keeps pods running for jobs that have yet to come.
//
// The managers that want pods of one shape say so on their Leases, and divide the number among them. Each creates and deletes
// only its own share, so they need not agree on anything else. A job may take any manager's pod; package kubernetes makes the claim.
package warmpods

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/kubernetes/adoption"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
	"github.com/berth-ci/berth/internal/executor/kubernetes/quota"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/schedule"
)

// Options are the parts of an executor that its warm pods depend on.
type Options struct {
	Template *jobpod.WarmTemplate
	Pods     *podcache.Cache
	Lease    *adoption.ManagerLease
	// Gate is nil if quotas are not checked.
	Gate    *quota.Gate
	Metrics *Metrics
	// IsHealthy is false while the cluster is in trouble, or a job waits for it to accept its pod.
	IsHealthy func() bool
	// PullSecret returns the logins for a job's images, or nil.
	PullSecret func(context.Context, *job.Plan) []byte
	// ApplyDefaults adds to a pod what admission would have left out.
	ApplyDefaults func(context.Context, *corev1.Pod) error
}

// Pool is one manager's part in the warm pods of a runner entry or cell.
type Pool struct {
	Options
	owner job.Owner
	// loginsKey is known to all of the runner's managers, and to nobody who can only read pods.
	loginsKey string
	metrics   entryMetrics
	log       *slog.Logger
	isPaused  func() bool

	stop context.CancelFunc
	loop sync.WaitGroup

	mu sync.Mutex
	// pullSecret holds the logins that the pods have.
	pullSecret []byte
	// claimBegan is when this manager tried to claim each pod that still shows as idle. Such a pod may have a Secret, so no job tries it again.
	claimBegan map[string]time.Time
	// status has what Status cannot read from the cache.
	status executor.WarmPods
}

// Start starts keeping this manager's share of the pods.
func Start(ctx context.Context, settings executor.Settings, options Options) (*Pool, error) {
	target, err := schedule.NewTarget(settings.Runner.Kubernetes.WarmPodSchedule(), config.MaxWarmPods)
	if err != nil {
		return nil, err
	}
	p := &Pool{
		Options:    options,
		owner:      settings.Owner,
		loginsKey:  settings.Runner.Token,
		metrics:    options.Metrics.of(settings.Runner),
		log:        settings.Log,
		isPaused:   settings.IsPaused,
		pullSecret: options.PullSecret(ctx, options.Template.UsualJob()),
		claimBegan: map[string]time.Time{},
		status:     executor.WarmPods{Misses: map[string]int{}},
	}
	ctx, p.stop = context.WithCancel(context.WithoutCancel(ctx))
	p.loop.Go(func() { (&reconciler{Pool: p, target: target}).run(ctx) })
	return p, nil
}

// Miss returns why a job does not fit the pods, or "" if it does.
func (p *Pool) Miss(plan *job.Plan) jobpod.WarmMiss {
	p.mu.Lock()
	pullSecret := p.pullSecret
	p.mu.Unlock()
	return p.Template.Miss(plan, pullSecret)
}

// ClaimableWith returns the pods that a job with those logins could take now, in the order in which to try them.
func (p *Pool) ClaimableWith(pullSecret []byte) []*podcache.Pod {
	digest := p.digestOf(pullSecret)
	pods := slices.DeleteFunc(p.claimable(), func(pod *podcache.Pod) bool { return pod.Warm.Logins != digest })
	sortForClaim(pods, time.Now())
	return pods
}

// digestOf returns what a pod with that pull secret says of it, which is "" for none.
func (p *Pool) digestOf(pullSecret []byte) string {
	if len(pullSecret) == 0 {
		return ""
	}
	mac := hmac.New(sha256.New, []byte(p.loginsKey))
	mac.Write(pullSecret)
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

func (p *Pool) claimable() (claimable []*podcache.Pod) {
	pods := p.idlePods()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, pod := range pods {
		if pod.IsClaimable() && p.claimBegan[pod.Name].IsZero() {
			claimable = append(claimable, pod)
		}
	}
	return claimable
}

// idlePods returns the idle pods of this shape, whichever manager has created them, newest first.
func (p *Pool) idlePods() (pods []*podcache.Pod) {
	all, _ := p.Pods.IdlePods()
	for _, pod := range all {
		if pod.Owner == jobpod.WarmOwner(p.owner) && pod.Warm.Shape == p.Template.Hash() {
			pods = append(pods, pod)
		}
	}
	return pods
}

// BeginClaim keeps other jobs from trying a pod, and has it deleted unless some manager soon completes a claim.
func (p *Pool) BeginClaim(pod *podcache.Pod) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.claimBegan[pod.Name] = time.Now()
}

// CountHit records that a job has taken a pod.
func (p *Pool) CountHit(claim job.WarmClaim) {
	p.metrics.countHit(claim)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.status.Hits++
}

// CountMiss records why a job has not.
func (p *Pool) CountMiss(miss jobpod.WarmMiss) {
	p.metrics.countMiss(miss)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.status.Misses[string(miss)]++
}

// Status returns how the pods stand. It makes no call.
func (p *Pool) Status() *executor.WarmPods {
	ready := len(p.claimable())
	p.mu.Lock()
	defer p.mu.Unlock()
	status := p.status
	status.Ready = ready
	status.Misses = maps.Clone(status.Misses)
	return &status
}

// StopIntake begins to delete this manager's pods, and leaves its share to the others. A job that still comes may take one of theirs.
func (p *Pool) StopIntake() { p.stop() }

// Close does the same, and waits for it.
func (p *Pool) Close() {
	p.stop()
	p.loop.Wait()
}
