package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-ci/berth/internal/check"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/kubernetes"
	"github.com/berth-ci/berth/internal/executor/shell"
	"github.com/berth-ci/berth/internal/manager"
	"github.com/berth-ci/berth/internal/status"
	"github.com/berth-ci/berth/internal/version"
)

// configInterval is how often the config file is checked for a change.
const configInterval = time.Second

type runFlags struct {
	config                                *string
	user, workingDirectory, listenAddress string
	profiling                             bool
}

func newRunCommand(g *globals) *cobra.Command {
	var flags runFlags
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Take jobs from GitLab and run them",
		Long: `Run takes jobs for every [[runners]] entry of the config. Each job reports to GitLab
by itself, so it goes on when this process ends, and the next manager adopts it.

  SIGQUIT          ask for no more jobs, and exit when the last one has ended
  SIGTERM, SIGINT  ask for no more jobs, let open requests finish, and exit; jobs run on
                   (a second one exits without waiting for the requests)
  SIGHUP           reload the config, as a change to the file also does`,
		Example: `  berth run
  BERTH_AGENT_IMAGE=registry.example.com/berth:` + version.Release + ` berth run --config config.toml
  sudo berth run --user gitlab-runner --working-directory /home/gitlab-runner`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return run(cmd.Context(), g, flags) },
	}
	flags.config = configFlag(cmd)
	set := cmd.Flags()
	set.StringVarP(&flags.user, "user", "u", "", "the `account` that shell jobs run as")
	set.StringVarP(&flags.workingDirectory, "working-directory", "d", "", "the `folder` that holds builds and cache, unless the config says otherwise")
	set.StringVar(&flags.listenAddress, "listen-address", "", "serve /metrics, /status and /health at this `host:port`")
	set.BoolVar(&flags.profiling, "profiling", false, "serve /debug/pprof/ there too")
	fromVariable(set, "listen-address", "LISTEN_ADDRESS")
	// Service files that gitlab-runner wrote pass these. Logs go to standard error either way.
	set.StringP("service", "n", "", "")
	set.Bool("syslog", false, "")
	_ = errors.Join(set.MarkHidden("service"), set.MarkHidden("syslog")) // fails only for an unknown flag
	return cmd
}

// run starts a manager, and returns when it has stopped.
func run(ctx context.Context, g *globals, flags runFlags) error {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer signal.Stop(signals)

	path, err := filepath.Abs(*flags.config)
	if err != nil {
		return err
	}
	var chdirErr error
	if flags.workingDirectory != "" {
		if err := os.Chdir(flags.workingDirectory); err != nil {
			chdirErr = fmt.Errorf("--working-directory: %w", err)
		}
	}
	source := config.NewSource(path, check.Config)
	cfg, findings, err := source.Load()
	err = cmp.Or(chdirErr, err) // reported only now, since the config says how to log it
	if err != nil {
		g.useLogFormatOf(source.Text())
		return err
	}
	log := g.logger(cfg)
	if g.format() == logFormatJSON {
		stop, err := logStderr(log)
		if err != nil {
			return err
		}
		defer stop()
	}
	log.Info("Starting", "version", version.String(), "config", path)
	logFindings(log, findings)
	systemID, err := config.SystemID(path)
	if err != nil {
		return err
	}

	server := status.NewServer(systemID)
	server.RecordConfig(source.Checksum(), nil)
	if address := cmp.Or(flags.listenAddress, cfg.ListenAddress); address != "" {
		stop, err := server.Listen(config.WithDefaultPort(address), flags.profiling, log)
		if err != nil {
			return err
		}
		defer stop()
	}

	starting, started := signal.NotifyContext(ctx, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGINT)
	clusters := kubernetes.NewClusters(log, server.Metrics)
	running, err := manager.Start(starting, cfg, manager.Options{
		SystemID:    systemID,
		Log:         log,
		Metrics:     server.Metrics,
		Open:        newOpener(clusters, server.Metrics, shell.Options{User: cmp.Or(flags.user, cfg.User)}),
		OpenJournal: journalOpener{clusters}.open,
	})
	interrupted := starting.Err() != nil
	started()
	if err != nil && interrupted {
		return nil
	}
	if err != nil {
		return err
	}
	server.SetSource(running.Status)
	debug.FreeOSMemory() // what starting left behind would stay for minutes in an idle manager
	reloader := reloader{globals: g, flags: flags, log: log, source: source, running: running, server: server, initial: cfg}
	handleSignals(running, signals, reloader, log)
	return nil
}

// handleSignals passes signals and config changes on to the manager until it is done.
func handleSignals(running *manager.Manager, signals <-chan os.Signal, reloader reloader, log *slog.Logger) {
	ticker := time.NewTicker(configInterval)
	defer ticker.Stop()
	var draining, stopping bool
	for {
		select {
		case <-running.Done():
			log.Info("Stopped")
			return
		case <-ticker.C:
			if !draining && !stopping && reloader.source.Changed() {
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
	r.log.Info("Config reloaded")
}
