//go:build e2e && release

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/agent/store/storetest"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/figure"
	"github.com/berth-ci/berth/test/rig"
)

// A contender is a runner with its settings. It has a column in the tables.
type contender struct {
	name, column string
	isUpstream   bool
	incremental  bool
}

var (
	benchBerth       = contender{name: "berth", column: "Berth"}
	benchIncremental = contender{name: "incremental", column: "Berth with `Incremental`", incremental: true}
	benchUpstream    = contender{name: "gitlab-runner", column: "gitlab-runner", isUpstream: true}
)

// contenders returns those of Berth, and then gitlab-runner if there is one.
func contenders(berths ...contender) []contender {
	if *gitlabRunner != "" {
		return append(berths, benchUpstream)
	}
	return berths
}

// benchRig runs one contender on one executor, and treats Berth and gitlab-runner alike. Its GitLab is also its bucket.
type benchRig struct {
	*rig.Rig
	who contender
	// cluster is nil unless the executor is kubernetes.
	cluster *cluster
	link    link
	bucket  storetest.Bucket
	// marks has the times at which a script has asked for /mark/NAME.
	marks sync.Map
	// released is closed to answer the scripts that ask for /hold.
	released chan struct{}
}

func newBenchRig(t *testing.T, executor string, who contender) *benchRig {
	b := &benchRig{who: who, released: make(chan struct{})}
	// The interval is the one that GitLab asks for while someone watches the job.
	options := gitlabsim.Options{LongPoll: 50 * time.Second, Interval: 3 * time.Second, Wrap: b.routes}
	switch executor {
	case "kubernetes":
		b.cluster = newClusterWith(t, clusterOptions{gitlab: options})
		b.Rig = b.cluster.Rig
	case "docker":
		b.Rig = newEngineWith(t, options).Rig
	default:
		b.Rig = rig.New(t, options)
	}
	b.Incremental = who.incremental
	if who.isUpstream {
		b.Program = *gitlabRunner
		b.Env = append(b.Env, "PATH="+filepath.Dir(b.Program)+":"+os.Getenv("PATH"), "KUBECONFIG="+filepath.Join(testbedDir, "runner.kubeconfig"))
		b.Table += fmt.Sprintf("\nhelper_image = %q", *gitlabRunnerHelper)
	}
	return b
}

func (b *benchRig) routes(gitLab http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/mark/{name}", func(_ http.ResponseWriter, r *http.Request) { b.marks.Store(r.PathValue("name"), time.Now()) })
	mux.HandleFunc("/hold", func(_ http.ResponseWriter, r *http.Request) {
		select {
		case <-b.released:
		case <-r.Context().Done():
		}
	})
	mux.Handle("/caches/", b.link.carry(&b.bucket))
	mux.Handle("/", b.link.carry(gitLab))
	return mux
}

// fetch returns a command that prints what the server has at that path.
func (b *benchRig) fetch(path string) string { return "busybox wget -qO- " + b.GitLab.URL() + path }

// mark returns a command whose time markedAt tells.
func (b *benchRig) mark(name any) string { return b.fetch(fmt.Sprint("/mark/", name)) }

// markedAt waits for the mark.
func (b *benchRig) markedAt(name any) time.Time {
	b.T.Helper()
	var at any
	rig.Eventually(b.T, fmt.Sprint("the mark ", name), func() (found bool) {
		at, found = b.marks.Load(fmt.Sprint(name))
		return found
	})
	return at.(time.Time)
}

// timedConfig runs one job at a time, with a cache. It has gitlab-runner poll as often as it can.
func (b *benchRig) timedConfig() rig.Config {
	config := rig.Config{Concurrent: 1, Global: "check_interval = 1", Tail: fmt.Sprintf("[runners.cache]\nType = 's3'\nShared = true\n"+
		"s3 = {ServerAddress = %q, Insecure = true, BucketName = 'caches', BucketLocation = 'here', AccessKey = 'a', SecretKey = 's'}",
		strings.TrimPrefix(b.GitLab.URL(), "http://"))}
	if b.who.isUpstream && b.cluster != nil {
		config.Table = "poll_interval = 1"
	}
	return config
}

// start launches a manager, and waits until GitLab is asked for a job.
func (b *benchRig) start(config rig.Config) *rig.Manager {
	b.T.Helper()
	before := b.GitLab.Requests()
	manager := b.Launch(b.TOML(config))
	rig.Eventually(b.T, "a job request", func() bool {
		if manager.Exited() {
			b.T.Fatal("the manager has exited")
		}
		return b.GitLab.Requests() > before
	})
	return manager
}

// otherHost returns a rig for another runner of the same GitLab, with the shell executor and a folder of its own.
func (b *benchRig) otherHost() *rig.Rig {
	other := b.With(b.T)
	other.Runner, other.Executor, other.Dir = b.GitLab.AddRunner(), "shell", b.T.TempDir()
	return other
}

// apiRequests returns what the contender's managers have asked of the API server since that time.
func (b *benchRig) apiRequests(since time.Time) []auditEvent {
	if b.who.isUpstream {
		return b.cluster.requestsOf("runner", since)
	}
	return b.cluster.requests(since)
}

func (b *benchRig) record(table, row, format string, args ...any) {
	b.T.Helper()
	figure.Record(b.T, table, row, b.who.column, format, args...)
}

// benchEnd waits for a job's end, whatever its result.
func benchEnd(t *testing.T, job rig.Job) gitlabsim.Snapshot {
	t.Helper()
	select {
	case <-job.Done():
	case <-time.After(2 * rig.Patience):
		t.Fatalf("job %d is still %s", job.ID(), job.Snapshot().State)
	}
	return job.Snapshot()
}

// benchSuccess waits for a job's success. Unlike Expect, it suits gitlab-runner, and spends no CPU on reading the log.
func benchSuccess(t *testing.T, job rig.Job) gitlabsim.Snapshot {
	t.Helper()
	got := benchEnd(t, job)
	if got.State != gitlab.Success {
		text := got.Text()
		t.Fatalf("job %d is %s:\n%s", job.ID(), got.State, text[max(len(text)-3000, 0):])
	}
	return got
}

// benchGoSource returns the folder of Go's own source, which is the content of the benchmarks' repositories and caches.
func benchGoSource(t *testing.T) string {
	return filepath.Join(command(t, "go", "env", "GOROOT"), "src")
}
