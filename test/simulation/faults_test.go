package simulation

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

type faultKind string

const (
	kill          faultKind = "kill"
	suspension    faultKind = "suspension"
	rollout       faultKind = "rollout"
	reload        faultKind = "reload"
	lostReply     faultKind = "lost reply"
	serverError   faultKind = "server error"
	lateWatch     faultKind = "late watch"
	apiOutage     faultKind = "API outage"
	gitlabOutage  faultKind = "GitLab outage"
	eviction      faultKind = "eviction"
	forcedRemoval faultKind = "forced deletion"
	cancellation  faultKind = "cancel"
)

var faultKinds = []faultKind{
	kill, kill, suspension, rollout, reload, lostReply, lostReply, serverError, lateWatch, apiOutage, gitlabOutage, eviction, eviction, forcedRemoval, cancellation,
}

const (
	faultsPerSeed = 15
	// maxFaultTime is longer than a Lease lasts, and shorter than an agent waits for GitLab.
	maxFaultTime = 40 * time.Second
)

type fault struct {
	kind      faultKind
	at, lasts time.Duration
	replica   int
	// choice picks among what the fault can hit at that time.
	choice   int
	settings settings
}

type schedule []fault

func (s schedule) String() string {
	var text strings.Builder
	for _, f := range s {
		fmt.Fprintf(&text, "%9s  %-15s  replica %d, for %s, choice %d\n", f.at, f.kind, f.replica, f.lasts, f.choice)
	}
	return text.String()
}

func randomFaults(random *rand.Rand) (faults schedule) {
	for range faultsPerSeed {
		faults = append(faults, fault{
			kind:     pick(faultKinds, random.Int()),
			at:       upTo(random, busyTime),
			lasts:    upTo(random, maxFaultTime),
			replica:  random.IntN(managerCount),
			choice:   random.IntN(1000),
			settings: randomSettings(random),
		})
	}
	slices.SortFunc(faults, func(a, b fault) int { return cmp.Compare(a.at, b.at) })
	return faults
}

func pick[T any](from []T, choice int) T { return from[choice%len(from)] }

var requestsThatCanFail = []string{"create pods", "create secrets", "patch pods", "delete pods", "patch leases", "update secrets", "get secrets"}

// inject returns when the fault is over. It returns false if there was no pod or job to hit, or another fault had the manager.
func (s *simulation) inject(f fault) bool {
	m := s.managerOf(f.replica)
	s.log.of("simulation").Info(string(f.kind), "manager", m.systemID, "lasts", f.lasts, "choice", f.choice)
	switch f.kind {
	case kill, suspension, rollout, reload:
		if !m.isBusy.CompareAndSwap(false, true) {
			return false
		}
		s.disturbManager(m, f)
	case lostReply:
		m.api.Inject(kubefake.Fault{Request: pick(requestsThatCanFail, f.choice), Times: 1, LoseReply: true})
	case serverError:
		m.api.Inject(kubefake.Fault{Request: pick(requestsThatCanFail, f.choice), Times: 3, Err: apierrors.NewInternalError(errors.New("etcd is slow"))})
	case lateWatch:
		resource := pick([]string{"pods", "leases", "resourcequotas"}, f.choice)
		m.api.DelayWatches(resource, f.lasts/10)
		time.Sleep(f.lasts)
		m.api.DelayWatches(resource, 0)
	case apiOutage:
		m.api.cut()
		time.Sleep(f.lasts)
		s.markMayStartOver(m, f.lasts)
		m.api.restore()
	case gitlabOutage:
		s.gitlab.SetOutage(pick([]gitlabsim.Outage{gitlabsim.BadGateway, gitlabsim.Throttled, gitlabsim.LostReplies}, f.choice))
		time.Sleep(f.lasts / 2)
		s.gitlab.SetOutage(gitlabsim.None)
	case eviction, forcedRemoval:
		return s.deletePod(f)
	case cancellation:
		return s.cancelJob(f.choice)
	}
	return true
}

// disturbManager does what happens to a process. A manager that it ends stays busy.
func (s *simulation) disturbManager(m *simulatedManager, f fault) {
	switch f.kind {
	case kill:
		lastTrouble := s.interrupt(m, f)
		s.abandonJobsOf(m, m.jobs(), lastTrouble)
		m.Quit()
		time.Sleep(f.lasts)
		s.startManager(f.replica, f.settings)
	case suspension:
		s.interrupt(m, f)
		time.Sleep(f.lasts)
		s.markMayStartOver(m, f.lasts)
		m.clockJump.Add(int64(f.lasts))
		m.reconnect()
		m.isBusy.Store(false)
	case rollout:
		s.startManager(f.replica, f.settings)
		held, stopped := m.jobs(), time.Now()
		s.markStopping(m)
		m.Stop()
		<-m.Done()
		s.abandonTokensOf(m)
		if lastTrouble := m.api.lastTrouble(); !lastTrouble.Before(stopped) {
			s.abandonJobsOf(m, held, lastTrouble)
			s.markStoppedInTrouble(m, held, stopped)
		}
	default:
		if err := m.Reload(s.config(f.settings)); err != nil {
			s.t.Error(err)
		}
		m.isBusy.Store(false)
	}
}

// interrupt cuts a manager off at one of its next writes, or after a while without any. One time in ten, a job that
// GitLab sends before that does it too. It returns the manager's lastTrouble before the cut.
func (s *simulation) interrupt(m *simulatedManager, f fault) (lastTrouble time.Time) {
	done := make(chan struct{})
	cutOff := sync.OnceFunc(func() {
		lastTrouble = m.api.lastTrouble()
		m.cutOff()
		s.log.of("simulation").Info("cut off", "manager", m.systemID)
		close(done)
	})
	m.api.afterWrites(1+f.choice%4, cutOff)
	if f.choice%10 == 0 {
		m.gitlab.atJobAnswer(cutOff)
	}
	select {
	case <-done:
	case <-time.After(10 * time.Second):
		cutOff()
	}
	m.api.afterWrites(0, nil)
	m.gitlab.atJobAnswer(nil)

	cutAt := time.Now()
	time.Sleep(time.Nanosecond) // GitLab may just be answering it
	s.markBrokenAnswers(m, cutAt)
	return lastTrouble
}

func (s *simulation) deletePod(f fault) bool {
	pods := kubefake.List[*corev1.Pod](s.cluster)
	if len(pods) == 0 {
		return false
	}
	pod := pick(pods, f.choice)
	var graceSeconds int64
	if f.kind == eviction {
		graceSeconds = corev1.DefaultTerminationGracePeriodSeconds
	}
	s.log.of("simulation").Info("deleting", "pod", pod.Name, "job", jobOf(pod))
	_ = s.cluster.Delete("pods", pod.Namespace, pod.Name, graceSeconds) // it may just have gone
	if id := jobOf(pod); id != 0 {
		s.updateJob(id, func(f *facts) {
			f.lostPod = true
			f.wasAbandoned = f.wasAbandoned || f.tokenKeptBy != "" // its pod was still there when the manager looked
		})
	} else {
		s.evictedIdle.Store(pod.Name, true)
	}
	return true
}

func (s *simulation) cancelJob(choice int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	isOver := func(id int64) bool { return !s.jobs[id].Snapshot().Finished.IsZero() }
	ids := slices.DeleteFunc(slices.Sorted(maps.Keys(s.jobs)), isOver)
	if len(ids) == 0 {
		return false
	}
	chosen := s.jobs[pick(ids, choice)]
	chosen.wasCanceled = true
	chosen.Cancel()
	return true
}
