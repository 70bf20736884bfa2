package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth-ci/berth/internal/check"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/manager"
	"github.com/berth-ci/berth/internal/version"
)

// defaultShutdownTimeout is gitlab-runner's.
const defaultShutdownTimeout = 30 * time.Second

type runSingleFlags struct {
	config                *string
	runner, listenAddress string
	// The timeouts are in seconds.
	maxBuilds, waitTimeout, shutdownTimeout int32
	settings                                []*setting
}

func newRunSingleCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run-single",
		Short: "Run a few jobs for one runner, and exit",
		Long: `Run-single takes one job at a time for one runner. Flags and variables describe
the runner, as for register, or --runner names an entry of the config.

  SIGQUIT          ask for no more jobs, and exit when the job has ended
  SIGTERM, SIGINT  fail the job, clean up, and exit (a second one exits at once)`,
		Example: `  CI_SERVER_TOKEN=glrt-... berth run-single --url https://gitlab.example.com \
    --executor shell --max-builds 1 --wait-timeout 600

  berth run-single --config config.toml --runner docker --max-builds 1`,
		Args: noArguments,
	}
	var flags runSingleFlags
	set := cmd.Flags()
	set.SortFlags = false
	set.SetNormalizeFunc(upstreamSpellings)
	flags.config = configFlag(cmd)
	set.StringVarP(&flags.runner, "runner", "r", "", "the `name` of an entry of the config, to use instead of flags")
	set.Int32Var(&flags.maxBuilds, "max-builds", 0, "exit after this many `jobs`; 0 is no limit")
	set.Int32Var(&flags.waitTimeout, "wait-timeout", 0, "exit after this many `seconds` without a job; 0 is no limit")
	set.Int32Var(&flags.shutdownTimeout, "shutdown-timeout", 0, "exit this many `seconds` after SIGTERM at the latest; 0 is 30")
	set.StringVar(&flags.listenAddress, "listen-address", "", "serve /metrics, /status and /health at this `host:port`")
	flags.settings = addSettingFlags(set)
	set.Lookup("name").Usage = "the runner's name in logs and jobs; also --description [$RUNNER_NAME]"
	completeWith(cmd, "executor", config.Executors...)
	helpFlags := groupRegisterHelp(cmd, flags.settings)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *helpFlags != "" {
			return writeFlagGroup(cmd, *helpFlags)
		}
		if min(flags.maxBuilds, flags.waitTimeout, flags.shutdownTimeout) < 0 {
			return errors.New("--max-builds, --wait-timeout and --shutdown-timeout must not be negative")
		}
		path, err := filepath.Abs(*flags.config)
		if err != nil {
			return err
		}
		load := flags.configFromFlags
		if flags.runner != "" {
			load = flags.configFromFile
		}
		cfg, findings, err := load(g.logger(nil), cmd.Flags(), path)
		if err != nil {
			return err
		}
		log, stopLogging, err := g.managerLogger(cfg)
		if err != nil {
			return err
		}
		defer stopLogging()
		log.Info("Starting", "version", version.String())
		logFindings(log, findings)
		return flags.run(cmd.Context(), log, cfg, path)
	}
	return cmd
}

// configFromFile reads the config. As in gitlab-runner, no flag changes its entry.
func (f *runSingleFlags) configFromFile(log *slog.Logger, set *pflag.FlagSet, path string) (*config.Config, config.Findings, error) {
	for _, s := range f.settings {
		isFromVariable := len(set.Lookup(s.Flag).Annotations[originAnnotation]) > 0
		if len(s.values) > 0 && !isFromVariable {
			log.Warn("--" + s.Flag + " is ignored, since --runner takes all settings from the config")
		}
	}
	return config.NewSource(path, check.Config).Load()
}

// configFromFlags returns a config with the one entry that the flags describe. It reads no config, but finds certificates beside path.
func (f *runSingleFlags) configFromFlags(log *slog.Logger, set *pflag.FlagSet, path string) (*config.Config, config.Findings, error) {
	draft, err := draftEntry(log, set, "", f.settings)
	if err != nil {
		return nil, nil, err
	}
	for _, key := range []string{"url", "token", "executor"} {
		if draft.Get(key) == "" {
			return nil, nil, errors.New("--" + key + " ($" + config.VariableOf(key) + ") is required, unless --runner names an entry of the config")
		}
	}
	for _, note := range draft.DropUnreadTables() {
		log.Warn(note)
	}
	if _, err := draft.Check(path); err != nil { // its findings name the flags
		return nil, nil, err
	}
	cfg, findings, err := check.Config(path, draft.Text())
	removePlaces(findings)
	if invalid, ok := errors.AsType[*config.InvalidError](err); ok {
		removePlaces(invalid.Findings)
	}
	return cfg, findings, err
}

// removePlaces leaves findings with only their keys, for a config that is in no file.
func removePlaces(findings config.Findings) {
	for i := range findings {
		findings[i].File = ""
		findings[i].Line = 0
	}
}

// run starts the manager, and returns when it has stopped. It writes nothing beside the config.
func (f *runSingleFlags) run(ctx context.Context, log *slog.Logger, cfg *config.Config, path string) error {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGINT)
	defer signal.Stop(signals)

	systemID, _, err := config.PeekSystemID(path)
	if err != nil {
		return err
	}
	process := newManagerProcess(ctx, systemID, log)
	defer process.close()
	if err := process.listen(f.listenAddress, false); err != nil { // not the config's, which a manager or another of these may have
		return err
	}
	limits := manager.SingleOptions{Runner: f.runner, MaxJobs: int(f.maxBuilds), WaitTimeout: time.Duration(f.waitTimeout) * time.Second}

	starting, started := signal.NotifyContext(ctx, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGINT)
	defer started()
	single, err := manager.StartSingle(starting, cfg, process.managerOptions(cfg.User), limits)
	if err != nil && starting.Err() != nil {
		return nil
	}
	if err != nil {
		return err
	}
	process.server.SetHistory(single)
	process.server.SetSource(single.Status)
	return f.awaitExit(single, signals, log)
}

// awaitExit passes signals on to the manager until it is done. It fails if it had to leave a job of its own behind.
func (f *runSingleFlags) awaitExit(single *manager.Single, signals <-chan os.Signal, log *slog.Logger) error {
	timeout := defaultShutdownTimeout
	if f.shutdownTimeout > 0 {
		timeout = time.Duration(f.shutdownTimeout) * time.Second
	}
	var timedOut <-chan time.Time // nil until the abort
	for {
		select {
		case <-single.Done():
			log.Info("Stopped")
			return nil
		case <-timedOut:
			return quitSingle(single, log)
		case received := <-signals:
			switch {
			case received == syscall.SIGQUIT:
				single.Drain()
				log.Info("Draining: asking for no more jobs, and waiting for the one that runs")
			case timedOut != nil:
				return quitSingle(single, log)
			default:
				single.Abort("the runner got the signal " + received.String())
				timedOut = time.After(timeout)
				log.Warn("Aborting: any job fails. Signal again to stop at once", "timeout", timeout)
			}
		}
	}
}

func quitSingle(single *manager.Single, log *slog.Logger) error {
	log.Warn("Stopping at once")
	hadJob := single.HasOwnJob()
	single.Quit()
	<-single.Done()
	if hadJob {
		return errors.New("stopped before the job was reported and cleaned up")
	}
	return nil
}
