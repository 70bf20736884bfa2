//go:build e2e && release

package e2e

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

const (
	// chaosLines and chaosLineWidth make a log of several pages, since a full disk still has room in a file's last page.
	chaosLines, chaosLineWidth = 12, 1000
	// chaosBacklog is how many jobs of each runner wait in GitLab, at most.
	chaosBacklog = 8
)

// chaosJob is a job in GitLab, and what the test has seen of it.
type chaosJob struct {
	*gitlabsim.Job
	isOnShell bool
	exitCode  int

	// The queue's lock guards the rest.
	starts int
	// causes are what the faults that have hit it may make it fail with.
	causes []failureCause
}

// scriptStart is a script at its first command, where it waits until resume is closed.
type scriptStart struct {
	job    *chaosJob
	resume chan struct{}
}

// chaosQueue queues the jobs, and learns from their scripts when they start.
type chaosQueue struct {
	rig         *rig.Rig
	options     chaosOptions
	shellRunner gitlabsim.Runner
	// startsURL is where scripts report. It is not GitLab's, which is sometimes away.
	startsURL string
	// podStarts and shellStarts offer each start to a fault that is waiting for one.
	podStarts, shellStarts chan scriptStart

	mu   sync.Mutex
	jobs map[int64]*chaosJob
	// open are the jobs that had not ended at the last look, which keeps that cheap.
	open     []*chaosJob
	lastEnd  time.Time
	usedPods map[string]bool
}

func newChaosQueue(r *rig.Rig, options chaosOptions) *chaosQueue {
	q := &chaosQueue{
		rig: r, options: options, shellRunner: r.GitLab.AddRunner(),
		podStarts: make(chan scriptStart), shellStarts: make(chan scriptStart),
		jobs: map[int64]*chaosJob{}, usedPods: map[string]bool{}, lastEnd: time.Now(),
	}
	listener, err := net.Listen("tcp", nodeIP+":0")
	if err != nil {
		r.T.Fatal(err)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(q.serveStart)}}
	server.Start()
	r.T.Cleanup(server.Close)
	q.startsURL = server.URL
	return q
}

// serveStart answers the path /JOB/HOST.
func (q *chaosQueue) serveStart(_ http.ResponseWriter, r *http.Request) {
	id, host, _ := strings.Cut(r.URL.Path[1:], "/")
	start := scriptStart{job: q.find(id), resume: make(chan struct{})}
	q.mu.Lock()
	start.job.starts++
	if q.usedPods[host] {
		q.rig.T.Errorf("the pod %s ran two jobs", host)
	}
	q.usedPods[host] = !start.job.isOnShell
	q.mu.Unlock()

	starts := q.podStarts
	if start.job.isOnShell {
		starts = q.shellStarts
	}
	select {
	case starts <- start:
		<-start.resume
	default:
	}
}

// find returns the job with that id, or nil.
func (q *chaosQueue) find(id string) *chaosJob {
	number, _ := strconv.ParseInt(id, 10, 64)
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.jobs[number]
}

// keepFilled queues jobs as they are taken, and logs the progress, until the function that it returns is called.
func (q *chaosQueue) keepFilled() (stop func()) {
	random := rand.New(rand.NewPCG(*chaosSeed, 1))
	began := time.Now()
	refill, progress := time.NewTicker(100*time.Millisecond), time.NewTicker(30*time.Second)
	stopped := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-refill.C:
				q.refill(random)
			case <-progress.C:
				q.rig.T.Logf("%s: %d jobs were queued, and %d are running", time.Since(began).Round(time.Second), q.count(), len(q.inState(gitlab.Running)))
			case <-stopped:
				return
			}
		}
	})
	return func() {
		close(stopped)
		running.Wait()
	}
}

// refill queues jobs in their fixed order, until the next one's runner has its backlog.
func (q *chaosQueue) refill(random *rand.Rand) {
	waiting := map[bool]int{}
	for _, job := range q.inState(gitlabsim.Pending) {
		waiting[job.isOnShell]++
	}
	for {
		isOnShell := q.count()*q.options.shellJobs%10 < q.options.shellJobs // which spreads them evenly
		if waiting[isOnShell]++; waiting[isOnShell] > chaosBacklog {
			return
		}
		q.enqueue(isOnShell, random)
	}
}

func (q *chaosQueue) enqueue(isOnShell bool, random *rand.Rand) {
	job := &chaosJob{isOnShell: isOnShell}
	if random.IntN(10) == 0 {
		job.exitCode = 3
	}
	runner := q.rig.Runner
	if isOnShell {
		runner = q.shellRunner
	}
	const steps = 3
	sleep := random.Float64() * q.options.longestSleep.Seconds() / steps
	q.mu.Lock()
	defer q.mu.Unlock()
	job.Job = q.rig.GitLab.Enqueue(runner, gitlabsim.Spec{
		Timeout:   time.Hour,
		Artifacts: []gitlab.Artifact{{Paths: []string{"out"}, When: "always"}},
		Script: []string{
			"busybox wget -qO- " + q.startsURL + "/$CI_JOB_ID/$HOSTNAME",
			fmt.Sprintf(`for ((i = 1; i <= %d; i++)); do printf 'line %%0%dd\n' $i; ((i %% %d)) || sleep %.2f; done`, chaosLines, chaosLineWidth, chaosLines/steps, sleep),
			"echo $CI_JOB_ID >out",
			fmt.Sprint("exit ", job.exitCode),
		},
	})
	q.jobs[job.ID()] = job
	q.open = append(q.open, job)
}

// inState returns the jobs that are pending, or those that are running.
func (q *chaosQueue) inState(state gitlab.State) []*chaosJob {
	q.mu.Lock()
	defer q.mu.Unlock()
	before := len(q.open)
	if q.open = slices.DeleteFunc(q.open, (*chaosJob).hasEnded); len(q.open) < before {
		q.lastEnd = time.Now()
	}
	return slices.DeleteFunc(slices.Clone(q.open), func(job *chaosJob) bool { return job.Snapshot().State != state })
}

// onShellSince returns the jobs that have been running on the shell at any moment since that time.
func (q *chaosQueue) onShellSince(since time.Time) (jobs []*chaosJob) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, job := range q.jobs {
		got := job.Snapshot()
		if job.isOnShell && (got.State == gitlab.Running || got.Finished.After(since)) {
			jobs = append(jobs, job)
		}
	}
	return jobs
}

func (j *chaosJob) hasEnded() bool { return !j.Snapshot().Finished.IsZero() }

func (q *chaosQueue) count() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.jobs)
}

func (q *chaosQueue) hasEnough() bool { return q.count() >= q.options.jobs }

// isStalled reports whether no job has ended for so long that none will.
func (q *chaosQueue) isStalled() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return time.Since(q.lastEnd) > rig.Patience
}

// mayFail notes that a fault has hit the job.
func (q *chaosQueue) mayFail(job *chaosJob, cause failureCause) {
	q.mu.Lock()
	defer q.mu.Unlock()
	job.causes = append(job.causes, cause)
}

// facts returns a copy of the job, which needs no lock.
func (q *chaosQueue) facts(job *chaosJob) chaosJob {
	q.mu.Lock()
	defer q.mu.Unlock()
	return *job
}
