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
	"github.com/berth-ci/berth/internal/manager"
	"github.com/berth-ci/berth/internal/status"
)

// A fleet's managers are separate processes, so that one can really be killed.
// Each reads a managerSpec from its standard input, and writes managerEvents to its standard output.

// managerSpec is all that a drill's manager is started with. It holds secrets, so it is sent through a pipe.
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

// start starts a manager in this process, with executors that report to the tracker.
func (spec managerSpec) start(ctx context.Context, newOpener NewOpener, server *status.Server, tracker *jobTracker, log *slog.Logger) (*manager.Manager, error) {
	open := newOpener(spec.Host, server.Metrics)
	running, err := manager.Start(ctx, spec.Config, manager.Options{
		SystemID:       spec.SystemID,
		Log:            log,
		Metrics:        server.Metrics,
		ContactTimeout: contactTimeout,
		Open: func(ctx context.Context, settings executor.Settings) (executor.Executor, error) {
			settings.Secrets = append(settings.Secrets, spec.Secrets...)
			opened, err := open(ctx, settings)
			return trackingExecutor{Executor: opened, tracker: tracker, agentURL: spec.AgentURL}, err
		},
	})
	if err == nil && spec.ListenAddress != "" {
		server.SetHistory(running)
		server.SetSource(running.Status)
		go spec.serve(server, running, log)
	}
	return running, err
}

// serve serves the manager's status until it is done. It retries the address, which a manager that is being replaced may still hold.
func (spec managerSpec) serve(server *status.Server, running *manager.Manager, log *slog.Logger) {
	for {
		stop, err := server.Listen(config.WithDefaultPort(spec.ListenAddress), false, log)
		if err == nil {
			<-running.Done()
			stop()
			return
		}
		select {
		case <-running.Done():
			return
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// managerEvent is one line of JSON from a manager process. Only one field is set.
type managerEvent struct {
	Failure  string           `json:",omitempty"`
	Placed   int64            `json:",omitempty"`
	Removed  int64            `json:",omitempty"`
	Capacity *capacityMetrics `json:",omitempty"`
}

// capacityMetrics are the values of a manager's berth_capacity_ metrics.
type capacityMetrics struct {
	Declines, Rejections int
	// Room and Limit are in jobs, and nil where no quota applies.
	Room, Limit *int
	Lags        uint64
	LagSeconds  float64
}

func readCapacityMetrics(metrics prometheus.Gatherer) (capacity capacityMetrics) {
	families, _ := metrics.Gather() // what could be gathered is returned either way
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			switch family.GetName() {
			case "berth_capacity_declines_total":
				capacity.Declines += int(metric.GetCounter().GetValue())
			case "berth_capacity_rejections_total":
				capacity.Rejections += int(metric.GetCounter().GetValue())
			case "berth_capacity_room_jobs":
				capacity.Room = new(int(metric.GetGauge().GetValue()))
			case "berth_capacity_limit_jobs":
				capacity.Limit = new(int(metric.GetGauge().GetValue()))
			case "berth_capacity_quota_lag_seconds":
				capacity.Lags = metric.GetHistogram().GetSampleCount()
				capacity.LagSeconds = metric.GetHistogram().GetSampleSum()
			}
		}
	}
	return capacity
}

// Serve runs one manager of a fleet. When its input ends it stops, and leaves its jobs to the others.
func Serve(ctx context.Context, in io.Reader, out io.Writer, newOpener NewOpener, log *slog.Logger) error {
	var (
		spec    managerSpec
		writing sync.Mutex
	)
	if err := json.NewDecoder(in).Decode(&spec); err != nil {
		return err
	}
	send := func(event managerEvent) {
		writing.Lock()
		defer writing.Unlock()
		_ = json.NewEncoder(out).Encode(event) // if the drill has gone, so has the input
	}
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		_, _ = io.Copy(io.Discard, in)
		cancel()
	}()

	server := status.NewServer(spec.SystemID)
	tracker := newJobTracker()
	tracker.forward = send
	running, err := spec.start(ctx, newOpener, server, tracker, log)
	if err != nil {
		send(managerEvent{Failure: err.Error()})
		return nil
	}
	unregister := context.AfterFunc(ctx, running.Stop)
	defer unregister()
	for {
		send(managerEvent{Capacity: new(readCapacityMetrics(server.Metrics))})
		select {
		case <-running.Done():
			send(managerEvent{Capacity: new(readCapacityMetrics(server.Metrics))})
			return nil
		case <-time.After(250 * time.Millisecond):
		}
	}
}
