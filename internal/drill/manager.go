package drill

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/shell"
	"github.com/berth-ci/berth/internal/intake"
	"github.com/berth-ci/berth/internal/status"
)

// A fleet's managers are processes, so that one can really be killed. Each reads a brief from the drill, and writes news to it.

// managerSpec is all that a drill's manager is started with. It holds secrets, so it travels in a pipe.
type managerSpec struct {
	Config   *config.Config
	Host     shell.Options
	SystemID string
	// AgentURL is the simulator's address for agents.
	AgentURL string
	// Secrets are the real tokens, which the manager no longer knows but its environment may hold.
	Secrets       []string
	ListenAddress string
}

func (b managerSpec) start(ctx context.Context, newOpener NewOpener, server *status.Server, tracker *jobTracker, log *slog.Logger) (*intake.Manager, error) {
	open := newOpener(b.Host, server.Metrics)
	manager, err := intake.Start(ctx, b.Config, intake.Options{
		SystemID:       b.SystemID,
		Log:            log,
		Metrics:        server.Metrics,
		ContactTimeout: contactTimeout,
		Open: func(ctx context.Context, settings executor.Settings) (executor.Executor, error) {
			settings.Secrets = append(settings.Secrets, b.Secrets...)
			opened, err := open(ctx, settings)
			return trackingExecutor{Executor: opened, tracker: tracker, agentURL: b.AgentURL}, err
		},
	})
	if err == nil && b.ListenAddress != "" {
		server.SetSource(manager.Status)
		go b.serve(server, manager, log)
	}
	return manager, err
}

// serve waits its turn, since a manager that is being replaced still has the address.
func (b managerSpec) serve(server *status.Server, manager *intake.Manager, log *slog.Logger) {
	for {
		stop, err := server.Listen(config.WithDefaultPort(b.ListenAddress), false, log)
		if err == nil {
			<-manager.Done()
			stop()
			return
		}
		select {
		case <-manager.Done():
			return
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// managerEvent is one line from a manager. It has one of these.
type managerEvent struct {
	Failure  string           `json:",omitempty"`
	Placed   int64            `json:",omitempty"`
	Removed  int64            `json:"Cleared,omitempty"`
	Capacity *capacityMetrics `json:"Tally,omitempty"`
}

// capacityMetrics is what a manager's metrics say about room.
type capacityMetrics struct {
	Declines, Rejections int
	// Room and Limit are in jobs, and nil where no quota applies.
	Room, Limit *int
	Lags        uint64
	LagSeconds  float64
}

func readCapacityMetrics(metrics prometheus.Gatherer) (t capacityMetrics) {
	families, _ := metrics.Gather() // what could be gathered is returned either way
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			switch family.GetName() {
			case "berth_capacity_declines_total":
				t.Declines += int(metric.GetCounter().GetValue())
			case "berth_capacity_rejections_total":
				t.Rejections += int(metric.GetCounter().GetValue())
			case "berth_capacity_room_jobs":
				t.Room = new(int(metric.GetGauge().GetValue()))
			case "berth_capacity_limit_jobs":
				t.Limit = new(int(metric.GetGauge().GetValue()))
			case "berth_capacity_quota_lag_seconds":
				t.Lags = metric.GetHistogram().GetSampleCount()
				t.LagSeconds = metric.GetHistogram().GetSampleSum()
			}
		}
	}
	return t
}

// Serve is one manager of a fleet. It stops, leaving its jobs to the others, when its input ends.
func Serve(ctx context.Context, in io.Reader, out io.Writer, newOpener NewOpener, log *slog.Logger) error {
	var (
		b       managerSpec
		writing sync.Mutex
	)
	if err := json.NewDecoder(in).Decode(&b); err != nil {
		return err
	}
	send := func(n managerEvent) {
		writing.Lock()
		defer writing.Unlock()
		_ = json.NewEncoder(out).Encode(n) // if the drill has gone, so has the input
	}
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		_, _ = io.Copy(io.Discard, in)
		cancel()
	}()

	server := status.NewServer(b.SystemID)
	tracker := newJobTracker()
	tracker.forward = send
	manager, err := b.start(ctx, newOpener, server, tracker, log)
	if err != nil {
		send(managerEvent{Failure: err.Error()})
		return nil
	}
	unregister := context.AfterFunc(ctx, manager.Stop)
	defer unregister()
	for {
		send(managerEvent{Capacity: new(readCapacityMetrics(server.Metrics))})
		select {
		case <-manager.Done():
			send(managerEvent{Capacity: new(readCapacityMetrics(server.Metrics))})
			return nil
		case <-time.After(250 * time.Millisecond):
		}
	}
}
