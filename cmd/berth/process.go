package main

import (
	"context"
	"log/slog"
	"slices"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/kubernetes"
	"github.com/berth-ci/berth/internal/executor/shell"
	"github.com/berth-ci/berth/internal/manager"
	"github.com/berth-ci/berth/internal/session"
	"github.com/berth-ci/berth/internal/status"
	"github.com/berth-ci/berth/internal/tracing"
)

// managerProcess is what `run` and `run-single` set up around their manager.
type managerProcess struct {
	systemID string
	log      *slog.Logger
	server   *status.Server
	clusters *kubernetes.Clusters
	// traces and sessions are nil where they are off.
	traces   *tracing.Exporter
	sessions *session.Server

	closers []func()
}

func newManagerProcess(ctx context.Context, systemID string, log *slog.Logger) *managerProcess {
	server := status.NewServer(systemID)
	return &managerProcess{
		systemID: systemID,
		log:      log,
		server:   server,
		clusters: kubernetes.NewClusters(log, server.Metrics),
		traces:   tracing.Start(ctx, systemID, log),
	}
}

// listen serves the status and the metrics at the address, unless that is empty.
func (p *managerProcess) listen(address string, profiling bool) error {
	if address == "" {
		return nil
	}
	stop, err := p.server.Listen(config.WithDefaultPort(address), profiling, p.log)
	if err == nil {
		p.onClose(stop)
	}
	return err
}

// startSessionServer only logs a failure, since a web terminal is no reason to take no jobs.
func (p *managerProcess) startSessionServer(settings config.SessionServer) {
	if !settings.IsOn() {
		return
	}
	sessions, err := session.Start(session.Options{ListenAddress: settings.ListenAddress, AdvertiseAddress: settings.AdvertiseAddress, Log: p.log})
	if err != nil {
		p.log.Error("The session server cannot start, so jobs have no web terminal", "error", err)
		return
	}
	p.sessions = sessions
	p.onClose(sessions.Close)
}

// managerOptions returns those of a manager whose shell jobs run as that user, or with none as its own.
func (p *managerProcess) managerOptions(user string) manager.Options {
	return manager.Options{
		SystemID:    p.systemID,
		Log:         p.log,
		Metrics:     p.server.Metrics,
		Traces:      p.traces,
		Sessions:    p.sessions,
		Open:        newOpener(p.clusters, p.server.Metrics, shell.Options{User: user}),
		OpenJournal: journalOpener{p.clusters}.open,
	}
}

func (p *managerProcess) onClose(closer func()) { p.closers = append(p.closers, closer) }

// close stops what was started, from the last to the first, and sends the last traces.
func (p *managerProcess) close() {
	for _, closer := range slices.Backward(p.closers) {
		closer()
	}
	p.traces.Close()
}
