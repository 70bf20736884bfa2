// Package simulation runs whole managers through seeded faults, on a fake clock, between the in-memory GitLab and API server.
//
// The managers, their Kubernetes executor and the agents' link to GitLab are the real code. The kubelet and the jobs' scripts are played here.
// A seed fixes the jobs and the faults, but not the order in which goroutines run, so a failure may need -count to show again.
package simulation

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubetest"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 4, "how many seeds to run, each with 50 jobs")
)

const (
	jobsPerSeed  = 50
	managerCount = 3
	// quotaPods is how many pods the namespace has room for.
	quotaPods = 6
	// busyTime is the span in which jobs are queued and faults begin.
	busyTime = 2 * time.Minute
	// calmTime is how long the managers then have to finish all jobs.
	calmTime = 10 * time.Minute
)

// simulation is the world of one seed.
type simulation struct {
	t       *testing.T
	seed    uint64
	began   time.Time
	gitlab  *gitlabsim.Server
	runner  gitlabsim.Runner
	cluster *kubefake.Server
	log     *eventLog
	totals  *totals
	// tasks are the faults and the arrivals of jobs that are still to come, or under way.
	tasks sync.WaitGroup
	// evictedIdle has the names of the warm pods that a fault has deleted while they had no job.
	evictedIdle sync.Map

	mu   sync.Mutex
	jobs map[int64]*simulatedJob
	// managers has every manager that was ever started, and current the newest for each replica.
	managers []*simulatedManager
	current  [managerCount]*simulatedManager
}

func TestNoJobIsRunTwiceMisreportedLostOrLeftBehind(t *testing.T) {
	t.Setenv("HOME", t.TempDir()) // so that no Docker config is found
	t.Setenv("DOCKER_CONFIG", "")
	// A seed allocates much and keeps little, so at the usual pace the collector would take a quarter of the time.
	defer debug.SetGCPercent(debug.SetGCPercent(1000))

	var (
		all     totals
		running errgroup.Group
	)
	running.SetLimit(runtime.GOMAXPROCS(0))
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		running.Go(func() error {
			t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { simulate(t, seed, &all) })
			})
			return nil
		})
	}
	_ = running.Wait()
	t.Logf("%d seeds from %d:\n%s", *seeds, *firstSeed, &all)
}

func simulate(t *testing.T, seed uint64, all *totals) {
	s := &simulation{
		t:       t,
		seed:    seed,
		began:   time.Now(),
		gitlab:  gitlabsim.StartInMemory(gitlabsim.Options{LongPoll: 50 * time.Second, Interval: 3 * time.Second}),
		cluster: kubetest.NewServer(t, kubetest.Quota("pods", fmt.Sprint(quotaPods))),
		log:     &eventLog{},
		totals:  all,
		jobs:    map[int64]*simulatedJob{},
	}
	defer s.gitlab.Close()
	s.runner = s.gitlab.AddRunner()
	stopKubelet := s.startKubelet()
	defer stopKubelet()

	random := rand.New(rand.NewPCG(seed, 0))
	for replica := range managerCount {
		s.startManager(replica, randomSettings(random))
	}
	for range jobsPerSeed {
		script := randomScript(random)
		s.at(upTo(random, busyTime), func() { s.enqueue(script) })
	}
	faults := randomFaults(random)
	for _, f := range faults {
		s.at(f.at, func() {
			if s.inject(f) {
				all.faults.add(f.kind)
			}
		})
	}
	s.tasks.Wait()
	s.awaitJobs()
	s.drainManagers()

	s.check()
	if t.Failed() {
		t.Logf("the faults:\n%s\nthe log:\n%s", faults, s.log)
	}
}

// at runs a task that long after the start.
func (s *simulation) at(offset time.Duration, task func()) {
	s.tasks.Go(func() {
		time.Sleep(time.Until(s.began.Add(offset)))
		task()
	})
}

// awaitJobs waits until all jobs have ended, or calmTime has passed. The managers then have the time to adopt and remove what is left.
func (s *simulation) awaitJobs() {
	deadline := time.After(calmTime)
	for _, j := range s.jobs {
		select {
		case <-j.Done():
		case <-deadline:
			return
		}
	}
	time.Sleep(90 * time.Second)
}

// upTo returns whole milliseconds below the limit.
func upTo(random *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(random.Int64N(limit.Milliseconds())) * time.Millisecond
}
