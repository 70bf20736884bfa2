package main

import (
	"log/slog"
	"os"
	"syscall"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/manager"
	"github.com/berth-ci/berth/internal/register"
	"github.com/berth-ci/berth/internal/status"
)

// handleSignals passes signals and config changes on to the manager until it is done. It checks the config file every second.
func handleSignals(running *manager.Manager, signals <-chan os.Signal, reloader reloader, log *slog.Logger) {
	var draining, stopping bool
	for {
		select {
		case <-running.Done():
			log.Info("Stopped")
			return
		case <-time.After(backoff.UntilNextSecond()):
			if !draining && !stopping && reloader.source.Changed() {
				reloader.reload()
			}
		case <-reloader.rotator.Saved():
			if !draining && !stopping {
				reloader.reload()
			}
		case received := <-signals:
			switch {
			case received == syscall.SIGHUP && (draining || stopping), received == syscall.SIGQUIT && stopping:
				log.Info("Ignoring a signal, since the manager is on its way out", "signal", received.String())
			case received == syscall.SIGHUP:
				reloader.reload()
			case received == syscall.SIGQUIT:
				running.Drain()
				draining = true
				log.Info("Draining: asking for no more jobs, and waiting for those that run")
			case stopping:
				running.Quit()
				log.Warn("Stopping at once")
			default:
				running.Stop()
				stopping = true
				log.Info("Stopping once GitLab has answered the open job requests, which can take 50 s. Jobs run on. Signal again to stop at once")
			}
		}
	}
}

// reloader applies the config file's current contents to a running manager.
type reloader struct {
	globals *globals
	flags   runFlags
	log     *slog.Logger
	source  *config.Source
	running *manager.Manager
	server  *status.Server
	rotator *register.Rotator
	// initial is the config that the process started with.
	initial *config.Config
}

func (r reloader) reload() {
	cfg, findings, err := r.source.Load()
	if err == nil {
		err = r.running.Reload(cfg)
	}
	r.server.RecordConfig(r.source.Checksum(), err)
	if err != nil {
		r.log.Error("Keeping the old config", "error", err)
		return
	}
	r.rotator.SetConfig(cfg)
	r.globals.setLevel(cfg)
	logFindings(r.log, findings)
	for _, setting := range []struct{ key, flag, was, is string }{
		{"user", r.flags.user, r.initial.User, cfg.User},
		{"listen_address", r.flags.listenAddress, r.initial.ListenAddress, cfg.ListenAddress},
		{"log_format", r.globals.logFormat, r.initial.LogFormat, cfg.LogFormat},
	} {
		if setting.flag == "" && setting.is != setting.was {
			r.log.Warn("A change to " + setting.key + " takes effect only after a restart")
		}
	}
	was, is := r.initial.SessionServer, cfg.SessionServer
	if is.IsOn() && (is.ListenAddress != was.ListenAddress || is.AdvertiseAddress != was.AdvertiseAddress) {
		r.log.Warn("A change to the addresses of session_server takes effect only after a restart")
	}
	r.log.Info("Config reloaded")
}
