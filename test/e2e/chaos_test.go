//go:build e2e && release

package e2e

import (
	"crypto/tls"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

var (
	chaosJobs     = flag.Int("chaos.jobs", 30, "the least number of jobs in TestChaos and TestChaosWithWarmPods")
	chaosManyJobs = flag.Int("chaos.many", 30, "the least number of jobs in TestChaosWithFullDisksAndTLS")
	chaosSeed     = flag.Uint64("chaos.seed", 1, "seed of the chaos run's faults")
)

// chaosShellLimit is each manager's limit on jobs on the shell.
const chaosShellLimit = 4

// chaosOptions are what differs between the runs.
type chaosOptions struct {
	jobs int
	// shellJobs is how many of every ten jobs run on the shell. The others run in pods.
	shellJobs int
	// podsPerManager is each manager's limit on jobs in pods.
	podsPerManager, warmPods int
	// longestSleep bounds how long a script sleeps, and longestCalm the time between two faults.
	longestSleep, longestCalm time.Duration
	// hasDiskAndTLSFaults adds those faults, and what they need: TLS for GitLab and the API server, and small disks.
	hasDiskAndTLSFaults bool
}

// chaos makes faults, one at a time. It keeps out of the windows that docs/resilience.md says cannot be closed, and no others:
// there, a job's token dies with the only process that has it.
type chaos struct {
	*cluster
	chaosOptions
	random   *rand.Rand
	proxy    *apiProxy
	managers []*rig.Manager
	queue    *chaosQueue
	// gitlabTLS and apiTLS are nil without hasDiskAndTLSFaults.
	gitlabTLS, apiTLS *faultyTLS
	// intake is held to keep job requests from GitLab.
	intake         sync.RWMutex
	gitlabRequests atomic.Int64
	faults         []*chaosFault
}

func TestChaos(t *testing.T) {
	runChaos(t, chaosOptions{jobs: *chaosJobs, podsPerManager: 5, longestSleep: 10 * time.Second, longestCalm: 3 * time.Second})
}

func TestChaosWithWarmPods(t *testing.T) {
	runChaos(t, chaosOptions{jobs: *chaosJobs, podsPerManager: 5, warmPods: 4, longestSleep: 10 * time.Second, longestCalm: 3 * time.Second})
}

// Only jobs on the shell use their manager's disk. The scripts are short, so that the node's CPU sets the pace.
func TestChaosWithFullDisksAndTLS(t *testing.T) {
	runChaos(t, chaosOptions{
		jobs: *chaosManyJobs, shellJobs: 4, podsPerManager: 10,
		// The faults of a long run come less often, or their outages would fill most of it.
		longestSleep: 3 * time.Second, longestCalm: min(time.Duration(*chaosManyJobs)*10*time.Millisecond, 10*time.Second),
		hasDiskAndTLSFaults: true,
	})
}

func runChaos(t *testing.T, options chaosOptions) {
	h := newChaos(t, options)
	h.runJobsThroughFaults()
	h.verifyNothingIsLeft()
}

func newChaos(t *testing.T, options chaosOptions) *chaos {
	h := &chaos{chaosOptions: options, random: rand.New(rand.NewPCG(*chaosSeed, 0))}
	h.faults = h.processFaults()
	var gitlabSettings, apiSettings *tls.Config
	if h.hasDiskAndTLSFaults {
		h.gitlabTLS, h.apiTLS = newFaultyTLS(t, "http/1.1"), newFaultyTLS(t, "h2")
		gitlabSettings, apiSettings = h.gitlabTLS.settings(), h.apiTLS.settings()
		h.faults = slices.Concat(h.faults, h.diskFaults(), h.tlsFaults())
	}
	h.cluster = newClusterWith(t, clusterOptions{gitlab: gitlabsim.Options{Wrap: h.wrap, TLS: gitlabSettings}})
	h.proxy = h.proxyAPIWith(apiSettings)
	if h.hasDiskAndTLSFaults {
		h.trustForAPI(h.apiTLS.authorityFile)
		h.proxy.setIntercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
			h.apiTLS.checkClient(r)
			forward.ServeHTTP(w, r)
		})
		h.mountManagersDisk()
	}
	h.queue = newChaosQueue(h.Rig, options)
	h.managers = []*rig.Manager{h.startManager(), h.startManager()}
	return h
}

func (h *chaos) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.gitlabRequests.Add(1)
		if h.gitlabTLS != nil {
			h.gitlabTLS.abortDuringFault(r)
		}
		if strings.HasSuffix(r.URL.Path, "/jobs/request") {
			if !h.intake.TryRLock() {
				w.WriteHeader(http.StatusConflict)
				return
			}
			h.intake.RUnlock()
		}
		next.ServeHTTP(w, r)
	})
}

func (h *chaos) stateDir() string { return filepath.Join(h.Dir, "state") }

func (h *chaos) startManager() *rig.Manager {
	var authority string
	config := rig.Config{Concurrent: h.podsPerManager, Table: fmt.Sprintln("warm_pods =", h.warmPods)}
	if h.hasDiskAndTLSFaults {
		authority = fmt.Sprintf("tls-ca-file = %q\n", h.gitlabTLS.authorityFile)
		config.Table += smallPodDisks
	}
	config.Runner = fmt.Sprintf("%slimit = %d\nrequest_concurrency = 2", authority, h.podsPerManager)
	if h.shellJobs > 0 {
		config.Concurrent += chaosShellLimit
		config.Tail = fmt.Sprintf("[[runners]]\nname = 'shell'\nurl = %q\ntoken = %q\nexecutor = 'shell'\nlimit = %d\nbuilds_dir = %q\n%s",
			h.GitLab.URL(), h.queue.shellRunner.Token, chaosShellLimit, filepath.Join(h.stateDir(), "builds"), authority)
	}
	return h.Start(config)
}

// runJobsThroughFaults goes on until enough jobs are queued, and each fault has hit something. It judges the jobs even if it has to stop early.
func (h *chaos) runJobsThroughFaults() {
	defer h.verifyJobs()
	defer h.queue.keepFilled()()

	const spareRounds = 3 // for a fault that has missed so far
	hasMissed := func(f *chaosFault) bool { return f.hits == 0 }
	for spare := spareRounds; spare > 0; {
		for _, i := range h.random.Perm(len(h.faults)) {
			if h.queue.isStalled() || (h.queue.hasEnough() && !slices.ContainsFunc(h.faults, hasMissed)) {
				return
			}
			time.Sleep(h.longestCalm/6 + time.Duration(h.random.Int64N(int64(h.longestCalm*2/3))))
			fault := h.faults[i]
			fault.times++
			fault.hits += fault.inject()
		}
		if h.queue.hasEnough() {
			spare--
		}
	}
}

// await waits for a condition. Unlike eventually, it lets the run go on if that never holds.
func (h *chaos) await(what string, holds func() bool) bool {
	h.T.Helper()
	for deadline := time.Now().Add(rig.Patience); !holds(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			h.T.Errorf("waited %s in vain for %s", rig.Patience, what)
			return false
		}
	}
	return true
}

func (h *chaos) verifyNothingIsLeft() {
	awaitCount := func(kind string, want int) {
		var names []string
		if !h.await(fmt.Sprint(want, " ", kind), func() bool {
			time.Sleep(500 * time.Millisecond) // kubectl is costly
			names = strings.Fields(h.kubectl("get", kind, "-o", "name"))
			return len(names) == want
		}) {
			h.T.Logf("there are %s", names)
		}
	}
	awaitCount("secrets", 0)
	awaitCount("pods", h.warmPods)
	h.await("the idle pods", func() bool { return len(h.idlePods()) == h.warmPods })
	awaitCount("leases", len(h.managers))
	for _, manager := range h.managers {
		manager.Stop(syscall.SIGQUIT)
	}
	awaitCount("leases,pods", 0)
	for _, folder := range []string{"jobs", "journal"} {
		if left, _ := filepath.Glob(filepath.Join(h.stateDir(), folder, "*", "*")); len(left) > 0 {
			h.T.Errorf("the state directory still has %s", left)
		}
	}
}

// trustForAPI makes the managers that start from now on trust that authority, in place of the test bed's.
func (c *cluster) trustForAPI(authorityFile string) {
	c.T.Helper()
	path := filepath.Join(c.Dir, "kubeconfig")
	kubeconfig, err := os.ReadFile(path)
	if err == nil {
		err = os.WriteFile(path, []byte(strings.Replace(string(kubeconfig), testbedDir+"/ca.crt", authorityFile, 1)), 0o600)
	}
	if err != nil {
		c.T.Fatal(err)
	}
}
