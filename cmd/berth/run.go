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
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/shell"
	"github.com/berth-ci/berth/internal/intake"
	"github.com/berth-ci/berth/internal/metrics"
	"github.com/berth-ci/berth/internal/version"
)

// configInterval is how often the config file is looked at for a change.
const configInterval = time.Second

type runFlags struct {
	config                                *string
	user, workingDirectory, listenAddress string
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
	set.StringVar(&flags.listenAddress, "listen-address", "", "serve /metrics at this `host:port`")
	fromVariable(set, "listen-address", "LISTEN_ADDRESS")
	// Service files that gitlab-runner wrote pass these. Logs go to standard error either way.
	set.StringP("service", "n", "", "")
	set.Bool("syslog", false, "")
	_ = errors.Join(set.MarkHidden("service"), set.MarkHidden("syslog")) // fails only for an unknown flag
	return cmd
}

func run(ctx context.Context, g *globals, flags runFlags) error {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer signal.Stop(signals)

	path, err := filepath.Abs(*flags.config)
	if err != nil {
		return err
	}
	if flags.workingDirectory != "" {
		if err := os.Chdir(flags.workingDirectory); err != nil {
			return fmt.Errorf("--working-directory: %w", err)
		}
	}
	source := config.NewSource(path)
	cfg, findings, err := source.Load()
	if err != nil {
		return err
	}
	log := g.logger(cfg)
	log.Info("Starting", "version", version.String(), "config", path)
	logFindings(log, cfg, findings)
	systemID, err := config.SystemID(path)
	if err != nil {
		return err
	}

	registry := metrics.NewRegistry()
	if address := cmp.Or(flags.listenAddress, cfg.ListenAddress); address != "" {
		stop, err := metrics.Serve(config.WithDefaultPort(address), registry, log)
		if err != nil {
			return err
		}
		defer stop()
	}

	starting, started := signal.NotifyContext(ctx, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGINT)
	manager, err := intake.Start(starting, cfg, intake.Options{
		SystemID: systemID, Log: log, Open: newOpener(log, registry, shell.Options{User: cmp.Or(flags.user, cfg.User)}),
	})
	interrupted := starting.Err() != nil
	started()
	if err != nil && interrupted {
		return nil
	}
	if err != nil {
		return err
	}
	steer(manager, signals, source, g, log)
	return nil
}

// steer passes signals and config changes on to the manager until it is done.
func steer(manager *intake.Manager, signals <-chan os.Signal, source *config.Source, g *globals, log *slog.Logger) {
	reload := func() {
		cfg, findings, err := source.Load()
		if err == nil {
			err = manager.Reload(cfg)
		}
		if err != nil {
			log.Error("Keeping the old config", "error", err)
			return
		}
		g.logger(cfg)
		logFindings(log, cfg, findings)
		log.Info("Config reloaded")
	}
	ticker := time.NewTicker(configInterval)
	defer ticker.Stop()
	for stopping := false; ; {
		select {
		case <-manager.Done():
			log.Info("Stopped")
			return
		case <-ticker.C:
			if source.Changed() {
				reload()
			}
		case received := <-signals:
			switch {
			case received == syscall.SIGHUP:
				reload()
			case received == syscall.SIGQUIT:
				log.Info("Draining: asking for no more jobs, and waiting for those that run")
				manager.Drain()
			case stopping:
				log.Warn("Stopping at once")
				manager.Quit()
			default:
				log.Info("Stopping once GitLab has answered the open job requests, which can take 50 s. Jobs run on. Signal again to stop at once")
				manager.Stop()
				stopping = true
			}
		}
	}
}

func logFindings(log *slog.Logger, cfg *config.Config, findings config.Findings) {
	for _, finding := range findings {
		log.Warn(finding.String())
	}
	if len(cfg.Runners) == 0 {
		log.Warn("The config has no [[runners]] entry yet: add one with `berth register`")
	}
}
