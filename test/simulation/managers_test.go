package simulation

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/kubernetes"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubetest"
	"github.com/berth-ci/berth/internal/manager"
	"github.com/berth-ci/berth/internal/status"
)

// settings are the part of a config that differs between managers, and that a reload changes.
type settings struct{ concurrent, requestConcurrency, warmPods int }

func randomSettings(random *rand.Rand) settings {
	return settings{concurrent: 2 + random.IntN(6), requestConcurrency: 1 + random.IntN(3), warmPods: random.IntN(3)}
}

func (s *simulation) config(with settings) *config.Config {
	text := fmt.Sprintf(`concurrent = %d
agent_image = "berth:1"
[[runners]]
name = "fleet"
url = %q
token = %q
executor = "kubernetes"
request_concurrency = %d
[runners.kubernetes]
host = "http://cluster.invalid"
namespace = %q
image = "alpine:3"
pull_policy = "if-not-present"
cpu_request = "1"
cpu_request_overwrite_max_allowed = "2"
warm_pods = %d
`, with.concurrent, s.gitlab.URL(), s.runner.Token, with.requestConcurrency, kubetest.Namespace, with.warmPods)
	loaded, _, err := config.Parse("config.toml", []byte(text))
	if err != nil {
		panic(err)
	}
	return loaded
}

// simulatedManager is one process. Its goroutines cannot be stopped from outside, so a kill or a suspension cuts its connections.
type simulatedManager struct {
	*manager.Manager
	systemID string
	log      *slog.Logger
	api      *apiLink
	gitlab   *gitlabLink
	// clockJump is how far its wall clock is ahead, which is how it notices a suspension.
	clockJump atomic.Int64
	// isBusy means that a fault is stopping, suspending or killing it.
	isBusy atomic.Bool
}

// startManager starts a replica's next manager. Like a kubelet, it tries again while that exits at once.
func (s *simulation) startManager(replica int, with settings) {
	for {
		s.mu.Lock()
		m := &simulatedManager{systemID: fmt.Sprintf("s_%012d", len(s.managers)), gitlab: &gitlabLink{server: s.gitlab}}
		m.log = s.log.of(fmt.Sprint("manager-", len(s.managers)))
		m.api = &apiLink{Connection: s.cluster.Connect(), onRejection: s.checkRejection}
		m.api.onWriteEnded = func(request *http.Request, hasSucceeded bool) { s.noteJournalWrite(m, request, hasSucceeded) }
		s.managers = append(s.managers, m)
		s.mu.Unlock()

		metrics := prometheus.NewRegistry()
		clusters := kubernetes.NewClusters(m.log, metrics)
		clusters.UseTransport(m.api)
		running, err := manager.Start(context.Background(), s.config(with), manager.Options{
			SystemID: m.systemID,
			Log:      m.log,
			Metrics:  metrics,
			Open: func(ctx context.Context, settings executor.Settings) (executor.Executor, error) {
				return clusters.Open(ctx, settings)
			},
			Dial:      m.gitlab.dial,
			WallClock: func() time.Time { return time.Now().Add(time.Duration(m.clockJump.Load())) },
		})
		if err == nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			m.Manager = running
			s.current[replica] = m
			return
		}
		m.log.Error("Could not start", "error", err)
		backoff.Sleep(context.Background(), 5*time.Second)
	}
}

func (s *simulation) managerOf(replica int) *simulatedManager {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current[replica]
}

// jobs returns those that the manager has now.
func (m *simulatedManager) jobs() map[int64]status.Job {
	held := map[int64]status.Job{}
	for _, runner := range m.Status().Runners {
		for _, each := range runner.Jobs {
			held[each.ID] = each
		}
	}
	return held
}

func (m *simulatedManager) cutOff() {
	m.api.cut()
	m.gitlab.cut()
}

func (m *simulatedManager) reconnect() {
	m.api.restore()
	m.gitlab.restore()
}

// drainManagers stops them one after another, so that the last knows that it is, and removes what they have shared.
func (s *simulation) drainManagers() {
	for _, m := range s.managers {
		if m.Manager == nil {
			continue
		}
		m.Drain()
		select {
		case <-m.Done():
		case <-time.After(calmTime):
			s.t.Errorf("%s does not exit", m.systemID)
			m.Quit()
			<-m.Done()
		}
		time.Sleep(10 * time.Second)
	}
}
