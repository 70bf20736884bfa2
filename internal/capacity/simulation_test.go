package capacity

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func units(n int) Size {
	return Size{Amounts: corev1.ResourceList{corev1.ResourceRequestsCPU: *resource.NewQuantity(int64(n), resource.DecimalSI)}}
}

func quotaOf(hard, used int) Quotas {
	return Quotas{{Name: "ci", hard: units(hard).Amounts, used: units(used).Amounts}}
}

// history is what a watch has delivered, or will. A reader's position never goes back.
type history[T any] struct {
	states []T
	times  []int
}

func (h *history[T]) add(now int, state T) {
	h.states = append(h.states, state)
	h.times = append(h.times, now)
}
func (h *history[T]) latest() T { return h.states[len(h.states)-1] }

// cursor moves now and then, and is never more than lag steps behind.
type cursor struct{ position, lag int }

func (c *cursor) advance(w *simulation, times []int) {
	for c.position < len(times)-1 && (times[c.position+1] <= w.now-c.lag || w.random.IntN(c.lag+1) == 0) {
		c.position++
	}
}

type claimsLease struct {
	shares Shares
	fence  uint64
}

// simulation is a namespace, its managers, and a GitLab that always has work. Sizes are whole CPUs.
type simulation struct {
	random        *rand.Rand
	now           int
	hard, jobSize int
	// ignoreFence breaks the protocol, to show that the simulation can tell.
	ignoreFence bool
	// warmPods is how many idle pods the managers want. skipEviction breaks the protocol for them.
	warmPods     int
	skipEviction bool

	pods history[int] // the sum of all, foreign ones too; a position is a version
	// idle has the part of each of those sums that is idle warm pods, which all have jobSize.
	idle     []int
	status   history[int]
	claims   history[claimsLease]
	running  []int
	managers []*manager
	// dead are the times at which killed managers' shares expire.
	dead map[string]int

	started, peak, oversized, unclaimed, warmJobs, evictions int
}

type manager struct {
	*Allocator
	pods, status, claims cursor
	jobs                 []*simulatedJob
}

// simulatedJob is an open request until it has a size.
type simulatedJob struct {
	hold    *Allocation
	size    int
	waiting bool
}

func newSimulation(seed uint64) *simulation {
	w := &simulation{random: rand.New(rand.NewPCG(seed, 0)), dead: map[string]int{}}
	w.jobSize = 1 + w.random.IntN(3)
	foreign := w.random.IntN(20)
	w.hard = foreign + w.jobSize*[]int{3, 8, 40, 70}[seed%4]
	w.pods.add(0, foreign)
	w.idle = []int{0}
	w.status.add(0, foreign)
	w.claims.add(0, claimsLease{})
	for range 2 + w.random.IntN(4) {
		w.managers = append(w.managers, w.newManager())
	}
	return w
}

func (w *simulation) newManager() *manager {
	lag := func(position, most int) cursor { return cursor{position - 1, w.random.IntN(most)} }
	return &manager{
		Allocator: NewAllocator(fmt.Sprint("manager-", w.random.Uint32()), 1+w.random.IntN(2)),
		pods:      lag(len(w.pods.states), 300), status: lag(len(w.status.states), 300), claims: lag(len(w.claims.states), 60),
	}
}

func (w *simulation) view(m *manager) View {
	m.pods.advance(w, w.pods.times)
	m.status.advance(w, w.status.times)
	m.claims.advance(w, w.claims.times)
	seen := w.claims.states[m.claims.position]
	v := View{
		Quotas: quotaOf(w.hard, w.status.states[m.status.position]), Pods: Load{units(w.pods.states[m.pods.position])},
		WarmPods: Load{}.Plus(units(w.idle[m.pods.position])),
		Version:  uint64(m.pods.position), Shares: seen.shares, Fence: seen.fence,
	}
	for name := range seen.shares.All() {
		if w.dead[name] > 0 && w.dead[name] < w.now {
			v.Shares = v.Shares.With(ShareChanges{name: nil})
		}
	}
	if w.ignoreFence {
		v.Fence = 0
	}
	return v
}

// publish is the conditional write. Now and then its reply is lost.
func (w *simulation) publish(m *manager, v View, claim *Claim) bool {
	if claim == nil {
		return true
	}
	if m.claims.position != len(w.claims.states)-1 {
		return false
	}
	shares := v.Shares.With(ShareChanges{m.name: &claim.Share})
	w.claims.add(w.now, claimsLease{shares, max(w.claims.latest().fence, claim.Fence)})
	if w.random.IntN(30) == 0 {
		return false
	}
	m.claims.position++
	m.MarkPublished(claim)
	return true
}

func (w *simulation) idleNow() int { return w.idle[len(w.idle)-1] }

func (w *simulation) changePods(by, idleBy int) {
	w.idle = append(w.idle, w.idleNow()+idleBy)
	before := w.status.latest()
	w.pods.add(w.now, w.pods.latest()+by)
	w.status.add(w.now, w.pods.latest())
	if by > 0 && w.random.IntN(3) == 0 {
		w.status.add(w.now, before) // the controller, from a cache that lacks the new pod
	}
}

func (w *simulation) step() {
	w.now++
	position := w.random.IntN(len(w.managers))
	m := w.managers[position]
	v := w.view(m)
	roll := w.random.IntN(1000)
	switch {
	case roll == 0:
		w.dead[m.name] = w.now + 400
		w.managers[position] = w.newManager()
	case roll < 50:
		w.status.add(w.now, w.pods.latest())
	case roll < 200:
		// Jobs end in waves, so that a large quota fills and empties.
		if draining := w.now%4000 > 3200; len(w.running) > 0 && (draining || w.random.IntN(w.hard) == 0) {
			w.changePods(-w.running[0], 0)
			w.running = w.running[1:]
		}
	case roll < 300 && w.idleNow() < w.warmPods*w.jobSize:
		w.createWarmPod(m, v)
	case roll < 400:
		w.publish(m, v, m.Reconcile(v))
	case roll < 600:
		w.ask(m, v)
	case len(m.jobs) > 0:
		w.advanceJob(m, v, m.jobs[w.random.IntN(len(m.jobs))])
	}
}

func (w *simulation) ask(m *manager, v View) {
	allocation, claim, short := m.Reserve(v, units(w.jobSize))
	switch {
	case short != nil:
	case w.publish(m, v, claim):
		m.jobs = append(m.jobs, &simulatedJob{hold: allocation})
		if claim == nil {
			w.unclaimed++
		}
	default:
		m.Release(allocation)
	}
}

func (w *simulation) createWarmPod(m *manager, v View) {
	allocation, claim, short := m.ReserveForWarmPod(v, units(w.jobSize))
	if short != nil {
		return
	}
	if w.publish(m, v, claim) {
		w.changePods(w.jobSize, w.jobSize)
		m.MarkCreated(allocation, uint64(len(w.pods.states)-1))
	}
	m.Release(allocation)
}

func (w *simulation) advanceJob(m *manager, v View, job *simulatedJob) {
	switch {
	case job.size == 0 && w.random.IntN(10) == 0: // an empty answer
		m.Release(job.hold)
	case job.size == 0:
		job.size = 1 + w.random.IntN(w.jobSize)
		if w.random.IntN(15) == 0 {
			job.size = 2 * w.jobSize
			w.oversized++
		}
		job.waiting = !m.Resize(v, job.hold, units(job.size))
		return
	case job.waiting:
		claim, short := m.Admit(v, job.hold)
		job.waiting = short != nil || !w.publish(m, v, claim)
		if job.waiting {
			m.Revoke(job.hold)
		}
		return
	case job.size == w.jobSize && w.idleNow() > 0 && w.random.IntN(2) == 0:
		w.changePods(0, -w.jobSize)
		w.warmJobs++
		w.markStarted(m, job)
	case !w.skipEviction && m.ShortageForNewPod(v, job.hold) != nil:
		if w.idleNow() > 0 {
			w.changePods(-w.jobSize, -w.jobSize)
			w.evictions++
		}
		return
	default:
		w.changePods(job.size, 0)
		w.markStarted(m, job)
	}
	m.jobs = slices.DeleteFunc(m.jobs, func(other *simulatedJob) bool { return other == job })
}

func (w *simulation) markStarted(m *manager, job *simulatedJob) {
	w.running = append(w.running, job.size)
	w.started++
	m.MarkCreated(job.hold, uint64(len(w.pods.states)-1))
}

// promised is all that runs, and all that some manager counts on having room for.
func (w *simulation) promised() int {
	total := w.pods.latest() - w.idleNow()
	for _, m := range w.managers {
		for _, job := range m.jobs {
			if job.size == 0 {
				total += w.jobSize
			} else if !job.waiting {
				total += job.size
			}
		}
	}
	return total
}

func (w *simulation) run() (overshoot bool) {
	for range 8000 {
		w.step()
		w.peak = max(w.peak, w.promised(), w.pods.latest())
		if w.peak > w.hard {
			return true
		}
	}
	return false
}

func TestManagersNeverPromiseMoreThanTheQuota(t *testing.T) {
	var started, oversized, unclaimed, crashes, filled int
	const seeds = 16
	for seed := range uint64(seeds) {
		w := newSimulation(seed)
		if w.run() {
			t.Fatalf("seed %d, step %d: %d is promised of %d", seed, w.now, w.peak, w.hard)
		}
		if w.peak > w.hard-w.jobSize {
			filled++
		}
		started += w.started
		oversized += w.oversized
		unclaimed += w.unclaimed
		crashes += len(w.dead)
	}
	t.Logf("%d jobs, %d oversized and %d under a standing claim; %d crashes; %d of %d quotas were filled", started, oversized, unclaimed, crashes, filled, seeds)
	if started < 50*seeds || oversized < seeds || unclaimed < seeds || filled < seeds*3/4 {
		t.Error("the managers were safe only by doing too little")
	}
}

func TestTheSimulationCatchesAProtocolWithoutItsFence(t *testing.T) {
	for seed := range uint64(24) {
		w := newSimulation(seed)
		w.ignoreFence = true
		if w.run() {
			return
		}
	}
	t.Error("no run overshot")
}

func TestWarmPodsCountAsRoomAndNoPodIsEverRefused(t *testing.T) {
	var started, warmJobs, evictions int
	const seeds = 16
	for seed := range uint64(seeds) {
		w := newSimulation(seed)
		w.warmPods = 3
		if w.run() {
			t.Fatalf("seed %d, step %d: %d is promised or used of %d", seed, w.now, w.peak, w.hard)
		}
		started += w.started
		warmJobs += w.warmJobs
		evictions += w.evictions
	}
	t.Logf("%d jobs, of which %d took a warm pod; %d warm pods were deleted for others", started, warmJobs, evictions)
	if started < 50*seeds || warmJobs < seeds || evictions < seeds {
		t.Error("the managers were safe only by doing too little")
	}
}

func TestTheSimulationCatchesAJobThatDoesNotWaitForWarmPodsToGo(t *testing.T) {
	for seed := range uint64(16) {
		w := newSimulation(seed)
		w.warmPods = 3
		w.skipEviction = true
		if w.run() {
			return
		}
	}
	t.Error("no run overshot")
}

// In this run, a manager sees that another's claim has gone before it sees that manager's pod.
func TestANewPodWaitsForTheFenceBeforeItTakesTheRoomOfWarmPods(t *testing.T) {
	w := newSimulation(236)
	w.warmPods = 8
	if w.run() {
		t.Errorf("step %d: %d is used of %d", w.now, w.peak, w.hard)
	}
}
