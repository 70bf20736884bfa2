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

	"github.com/spf13/cobra"

	"github.com/berth-ci/berth/internal/check"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/manager"
	"github.com/berth-ci/berth/internal/register"
	"github.com/berth-ci/berth/internal/version"
)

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
		RunE: func(cmd *cobra.Command, _ []string) error {
			cmd.Root().ResetCommands() // two of them have a flag for each config key, which would stay in memory
			return run(cmd.Context(), g, flags)
		},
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

// gcPercent is half of Go's default, which would double the memory that running jobs hold.
const gcPercent = 50

// run starts a manager, and returns when it has stopped.
func run(ctx context.Context, g *globals, flags runFlags) error {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer signal.Stop(signals)

	file, err := flags.loadConfig(g)
	if err != nil {
		return err
	}
	log, stopLogging, err := g.managerLogger(file.config)
	if err != nil {
		return err
	}
	defer stopLogging()
	file.logStart(log)

	systemID, err := config.SystemID(file.path)
	if err != nil {
		return err
	}
	process := newManagerProcess(ctx, systemID, log)
	defer process.close()
	process.server.RecordConfig(file.source.Checksum(), nil)
	if err := process.listen(cmp.Or(flags.listenAddress, file.config.ListenAddress), flags.profiling); err != nil {
		return err
	}
	process.startSessionServer(file.config.SessionServer)

	running, err := flags.startManager(ctx, process, file)
	if running == nil {
		return err
	}
	debug.FreeOSMemory() // what starting left behind would stay for minutes in an idle manager

	rotator := register.NewRotator(file.path, check.Config, log)
	stopRotating := rotator.Start(file.config)
	defer stopRotating()
	handleSignals(running, signals, reloader{
		globals: g,
		flags:   flags,
		log:     log,
		source:  file.source,
		running: running,
		server:  process.server,
		rotator: rotator,
		initial: file.config,
	}, log)
	return nil
}

// loadedConfig is the config that a manager starts with.
type loadedConfig struct {
	path     string
	source   *config.Source
	config   *config.Config
	findings config.Findings
	// recoveryErr is why a token that an interrupted reset has left is not in the file.
	recoveryErr error
}

// loadConfig enters the working directory, and reads the config. Even if it fails, the config decides how that is logged.
func (f runFlags) loadConfig(g *globals) (file loadedConfig, err error) {
	if file.path, err = filepath.Abs(*f.config); err != nil {
		return file, err
	}
	var chdirErr error
	if f.workingDirectory != "" {
		if err := os.Chdir(f.workingDirectory); err != nil {
			chdirErr = fmt.Errorf("--working-directory: %w", err)
		}
	}
	file.recoveryErr = register.RecoverTokens(file.path)
	file.source = config.NewSource(file.path, check.Config)
	file.config, file.findings, err = file.source.Load()
	if err = cmp.Or(chdirErr, err); err != nil {
		g.useLogFormatOf(file.source.Text())
	}
	return file, err
}

func (c loadedConfig) logStart(log *slog.Logger) {
	log.Info("Starting", "version", version.String(), "config", c.path)
	logFindings(log, c.findings)
	if c.recoveryErr != nil {
		log.Error("A new token is not in the config", "error", c.recoveryErr)
	}
}

// startManager returns neither a manager nor an error if a signal has ended the start.
func (f runFlags) startManager(ctx context.Context, process *managerProcess, file loadedConfig) (*manager.Manager, error) {
	starting, started := signal.NotifyContext(ctx, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGINT)
	defer started()
	pauses, err := watchPauses(starting, file.path, process.clusters, process.log)
	if err != nil {
		return nil, err
	}
	process.onClose(pauses.close)

	options := process.managerOptions(cmp.Or(f.user, file.config.User))
	options.Pauses = &pauses.active
	running, err := manager.Start(starting, file.config, options)
	if err != nil && starting.Err() != nil {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	process.server.SetHistory(running)
	process.server.SetSource(running.Status)
	pauses.confirmFor(running)
	return running, nil
}
