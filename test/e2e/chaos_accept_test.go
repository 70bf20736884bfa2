//go:build e2e && release

package e2e

import (
	"flag"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

var chaosKills = flag.Int("chaos.kills", 40, "managers to kill right after an accept, on each executor")

const latestKill = 200 * time.Millisecond

// timedKill is a manager that is killed some time after GitLab has sent it a job.
type timedKill struct {
	manager *rig.Manager
	job     rig.Job
	delay   time.Duration
	// took is when the signal was really sent. It is set before done is closed.
	took time.Duration
	done chan struct{}
}

// killAfterAccept makes the next kill as soon as a job request has been answered with a job.
func killAfterAccept(next *atomic.Pointer[timedKill]) func(http.Handler) http.Handler {
	return func(server http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !strings.HasSuffix(r.URL.Path, "/jobs/request") {
				server.ServeHTTP(w, r)
				return
			}
			answer := httptest.NewRecorder()
			server.ServeHTTP(answer, r)
			maps.Copy(w.Header(), answer.Header())
			w.Header().Set("Content-Length", strconv.Itoa(answer.Body.Len()))
			w.WriteHeader(answer.Code)
			_, _ = answer.Body.WriteTo(w)
			_ = http.NewResponseController(w).Flush()
			if answer.Code != http.StatusCreated {
				return
			}
			answered := time.Now()
			kill := next.Load()
			time.Sleep(kill.delay)
			kill.took = time.Since(answered)
			kill.manager.Kill()
			close(kill.done)
		})
	}
}

// The test runs alone, since it measures how long a manager takes for its first durable write.
func TestChaosRightAfterAnAccept(t *testing.T) {
	for _, test := range []struct {
		executor string
		newRig   func(*testing.T, gitlabsim.Options) *rig.Rig
		// window is the latest kill that may lose a job, and recovery how long the next manager may take for all.
		window, recovery time.Duration
	}{
		{"shell", rig.New, 10 * time.Millisecond, 5 * time.Second},
		{"docker", func(t *testing.T, options gitlabsim.Options) *rig.Rig { return newEngineWith(t, options).Rig }, 10 * time.Millisecond, 20 * time.Second},
		{"kubernetes", func(t *testing.T, options gitlabsim.Options) *rig.Rig {
			return newClusterWith(t, clusterOptions{gitlab: options}).Rig
		}, 50 * time.Millisecond, time.Minute},
	} {
		t.Run(test.executor, func(t *testing.T) {
			var next atomic.Pointer[timedKill]
			r := test.newRig(t, gitlabsim.Options{Wrap: killAfterAccept(&next), LongPoll: 50 * time.Second})
			random := rand.New(rand.NewPCG(*chaosSeed, 0))
			config := rig.Config{Concurrent: 2 * *chaosKills}
			var kills []*timedKill
			for range *chaosKills {
				// Most kills come early, where the window is.
				kill := &timedKill{manager: r.Start(config), delay: time.Duration(math.Pow(random.Float64(), 3) * float64(latestKill)), done: make(chan struct{})}
				awaitQuiet(kills)
				next.Store(kill)
				kill.job = r.Script(countedScript)
				<-kill.done
				kills = append(kills, kill)
			}

			r.Start(config)
			for deadline := time.Now().Add(test.recovery); time.Now().Before(deadline) && slices.ContainsFunc(kills, isRunning); {
				time.Sleep(100 * time.Millisecond)
			}
			var (
				lost    int
				longest time.Duration
			)
			for _, kill := range kills {
				if kill.took > test.window || kill.job.Snapshot().State == gitlab.Success {
					kill.job.Expect(rig.Want{Once: []string{"Running with berth", "ran once"}})
					continue
				}
				lost++
				longest = max(longest, kill.took)
			}
			t.Logf("seed %d: %d of %d jobs were lost, the last by a kill %s after GitLab's answer", *chaosSeed, lost, len(kills), longest.Round(100*time.Microsecond))
		})
	}
}

func isRunning(kill *timedKill) bool { return kill.job.Snapshot().State == gitlab.Running }

// awaitQuiet gives the last job time to end, so that it does not slow the next down. One that is lost never does.
func awaitQuiet(kills []*timedKill) {
	const settleTime = 500 * time.Millisecond
	if len(kills) > 0 {
		select {
		case <-kills[len(kills)-1].job.Done():
		case <-time.After(4 * settleTime):
		}
	}
	time.Sleep(settleTime)
}
