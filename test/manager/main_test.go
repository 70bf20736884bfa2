// Package manager tests `berth run` from outside, on the shell executor and against the GitLab simulator.
// The tests count and order events rather than time them, so that they hold on a busy machine.
package manager

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// endless is a hold or an interval that outlasts rig.Patience, so a manager that waits it out fails its test.
const endless = 5 * time.Minute

var neverCheck = fmt.Sprintf("check_interval = %d", int(endless.Seconds()))

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "24") // they mostly wait; the command line still wins
	rig.Main(m)
}

// bench is a rig whose traffic a test can see and interfere with.
type bench struct {
	*rig.Rig

	mu                       sync.Mutex
	interceptor              interceptor
	open, mostOpen, hungUpOn int
}

// interceptor handles a call in GitLab's place. It may pass it on.
type interceptor func(w http.ResponseWriter, call call, pass func())

type call struct {
	*http.Request
	// LastUpdate is empty in a job request that is a scan.
	LastUpdate string       `json:"last_update"`
	State      gitlab.State `json:"state"`
}

func (c call) asksForJob() bool { return strings.HasSuffix(c.URL.Path, "/jobs/request") }

// newBench has long polling, with holds that only the doorbell ends.
func newBench(t *testing.T) *bench { return newBenchWith(t, gitlabsim.Options{LongPoll: endless}) }

func newBenchWith(t *testing.T, options gitlabsim.Options) *bench {
	t.Parallel()
	b := &bench{}
	options.Wrap = func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { b.serve(w, r, next) })
	}
	b.Rig = rig.New(t, options)
	return b
}

func (b *bench) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	c := call{Request: r}
	if r.Header.Get("Content-Type") == "application/json" {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		_ = json.Unmarshal(body, &c)
	}
	b.mu.Lock()
	intercept := b.interceptor
	if c.asksForJob() {
		b.open++
		b.mostOpen = max(b.mostOpen, b.open)
		defer b.answered(r)
	}
	b.mu.Unlock()
	if intercept == nil {
		next.ServeHTTP(w, r)
		return
	}
	intercept(w, c, func() { next.ServeHTTP(w, r) })
}

func (b *bench) answered(r *http.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.open--; r.Context().Err() != nil {
		b.hungUpOn++
	}
}

func (b *bench) intercept(with interceptor) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.interceptor = with
}

// requests returns the most job requests that were open at once, and how many the manager hung up on.
func (b *bench) requests() (mostOpen, hungUpOn int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.mostOpen, b.hungUpOn
}

// stallOnce keeps the first call that matches from GitLab until release.
func (b *bench) stallOnce(matches func(call) bool) (await, release func()) {
	stalled, released := make(chan struct{}), make(chan struct{})
	var once sync.Once
	b.intercept(func(_ http.ResponseWriter, c call, pass func()) {
		first := false
		if matches(c) {
			once.Do(func() { first = true })
		}
		if first {
			close(stalled)
			<-released
		}
		pass()
	})
	release = sync.OnceFunc(func() { close(released) })
	b.T.Cleanup(release)
	return func() {
		b.T.Helper()
		select {
		case <-stalled:
		case <-time.After(rig.Patience):
			b.T.Fatal("the call that was to be stalled never came")
		}
	}, release
}

// entry returns a further [[runners]] table.
func (b *bench) entry(name, token string) string {
	return fmt.Sprintf("[[runners]]\nname = %q\nurl = %q\ntoken = %q\nexecutor = \"shell\"\n", name, b.GitLab.URL(), token)
}

// as returns the rig with another runner.
func (b *bench) as(runner gitlabsim.Runner) *rig.Rig {
	other := b.With(b.T)
	other.Runner = runner
	return other
}

// jobDirs lists what the state folder holds of running jobs.
func (b *bench) jobDirs() []string {
	dirs, _ := filepath.Glob(filepath.Join(b.Dir, "state", "jobs", "*", "*"))
	return dirs
}

func (b *bench) awaitNoState() {
	b.T.Helper()
	rig.Eventually(b.T, "the state folder to be empty", func() bool { return len(b.jobDirs()) == 0 })
}

// jobDir returns the job's folder, or "" if it has none.
func (b *bench) jobDir(j rig.Job) string {
	dirs := append(b.jobDirs(), "")
	return dirs[slices.IndexFunc(dirs, func(dir string) bool {
		return dir == "" || filepath.Base(dir) == strconv.FormatInt(j.ID(), 10)
	})]
}

func (b *bench) agent(j rig.Job) *os.Process {
	b.T.Helper()
	text, err := os.ReadFile(filepath.Join(b.jobDir(j), "pid"))
	must(b.T, err)
	pid, err := strconv.Atoi(string(text))
	must(b.T, err)
	process, err := os.FindProcess(pid)
	must(b.T, err)
	return process
}

// gated is a job that logs "waiting", and runs until it is let go.
type gated struct {
	rig.Job
	t    *testing.T
	gate string
}

// gate queues a job whose script goes on with spec's once it is let go.
func gate(r *rig.Rig, spec gitlabsim.Spec) gated {
	file, err := os.CreateTemp(r.Dir, "gate") // so the end of the test lets it go too
	must(r.T, err)
	must(r.T, file.Close())
	spec.Script = slices.Concat([]string{
		"echo ids $CI_CONCURRENT_ID/$CI_CONCURRENT_PROJECT_ID; seq -f before-%g 100; echo waiting",
		"while test -e " + file.Name() + "; do sleep 0.2; done",
		"seq -f after-%g 100",
	}, spec.Script)
	return gated{r.Enqueue(spec), r.T, file.Name()}
}

// running queues a gated job, and waits until it waits.
func running(r *rig.Rig) gated {
	r.T.Helper()
	g := gate(r, gitlabsim.Spec{})
	g.AwaitLine("waiting")
	return g
}

func (g gated) letGo() { _ = os.Remove(g.gate) }

// finish lets the job go, and expects one success with every line of the log there once.
func (g gated) finish(lines ...string) gitlabsim.Snapshot {
	g.t.Helper()
	g.letGo()
	want := rig.Want{Lines: lines, Once: []string{"Running with berth", "Job succeeded"}}
	for n := 1; n <= 100; n++ {
		want.Once = append(want.Once, fmt.Sprintf("before-%d\n", n), fmt.Sprintf("after-%d\n", n))
	}
	got := g.Expect(want)
	if !rig.HasItsChecksum(got) {
		g.t.Errorf("the log's checksum: %s", got.Checksum)
	}
	return got
}

func expectPending(t *testing.T, j rig.Job) {
	t.Helper()
	if state := j.Snapshot().State; state != gitlabsim.Pending {
		t.Errorf("job %d is %s, want it left in the queue", j.ID(), state)
	}
}

func awaitTwice(t *testing.T, m *rig.Manager, text string) {
	t.Helper()
	rig.Eventually(t, fmt.Sprintf("the manager to log %q twice", text), func() bool { return strings.Count(m.Log(), text) >= 2 })
}

// dwell gives something that must not happen the time to. A slow machine makes the check weaker, never flaky.
func dwell() { time.Sleep(1500 * time.Millisecond) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
