package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/berth-ci/berth/internal/check"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/drill"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/kubernetes"
	"github.com/berth-ci/berth/internal/executor/shell"
)

// cleanupGrace is how long after the first signal others are ignored, so that a double Ctrl-C leaves nothing behind.
const cleanupGrace = 5 * time.Second

func newDrillCommand(g *globals) *cobra.Command {
	var (
		options drill.Options
		fleet   drill.Fleet
		format  string
	)
	cmd := &cobra.Command{
		Use:   "drill",
		Short: "Run real jobs against a built-in GitLab",
		Long: `Drill runs a small pipeline through the real manager, against a GitLab simulator, and
checks each result. With no flags it uses the shell executor and needs only git.

With --config it drills that file's runners on their real executors. It never contacts
the GitLab that the file names, and removes the pods and caches that it makes.

With --managers, --jobs, --roll or --kill it puts a load on several managers instead, and
shows whether they keep within the namespace's quota.`,
		Example: `  berth drill
  berth drill --config config.toml
  berth drill --config config.toml --name pods --image busybox --advertise-address 10.0.0.7
  berth drill --config values.yaml --namespace ci
  berth drill --config config.toml --managers 3 --jobs 30 --roll --kill`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			for _, name := range []string{"config", "name", "image", "namespace", "advertise-address"} {
				if cmd.Flags().Changed(name) && options.ConfigPath == "" {
					return fmt.Errorf("--%s needs a config file to drill: name one with --config FILE", name)
				}
			}
			if err := chooseFleet(cmd, &options, fleet, format); err != nil {
				return err
			}
			return runDrill(cmd.Context(), g, options)
		},
	}
	set := cmd.Flags()
	// Not configFlag: a drill must never reach a real cluster unasked.
	set.StringVarP(&options.ConfigPath, "config", "c", "", "drill the runners of this `file`: a config, Helm values or a Runner manifest")
	_ = cmd.MarkFlagFilename("config", "toml", "yaml", "yml") // fails only for an unknown flag
	set.StringVarP(&options.Name, "name", "n", "", "drill only the runner of this `name`, or with runner/cell one cell")
	set.StringVar(&options.Image, "image", "", "the `image` for jobs, in place of the config's; it needs only sh")
	set.StringVar(&options.Namespace, "namespace", "", "the `namespace` for pods, in place of the config's")
	set.StringVar(&options.AdvertiseAddress, "advertise-address", "",
		"the `host[:port]` at which jobs reach this machine (default: its address on the route to where they run)")
	set.StringVar(&options.ListenAddress, "listen-address", "", "serve a manager's /metrics and /status at this `host:port` during the drill")
	set.IntVar(&fleet.Managers, "managers", 1, "put a load on this `many` managers, in place of the checks")
	set.IntVar(&fleet.Jobs, "jobs", 30, "the load, in jobs of 3 to 5 s")
	set.BoolVar(&fleet.Roll, "roll", false, "replace every manager during the load")
	set.BoolVar(&fleet.Kill, "kill", false, "kill a manager during the load")
	set.StringVar(&format, "format", "text", "text, or json for the load's report")
	completeWith(cmd, "format", "text", "json")
	cmd.AddCommand(&cobra.Command{
		Use:    "manager",
		Hidden: true,
		Args:   noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			log := drillLogger(g)
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // the manager must still clean up if the drill is killed
			return drill.Serve(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout(), drillOpener(log), log)
		},
	})
	return cmd
}

// chooseFleet validates the flags of a load drill, and sets the options from them.
// With JSON, progress goes to standard error, so that standard output has only the report.
func chooseFleet(cmd *cobra.Command, options *drill.Options, fleet drill.Fleet, format string) error {
	const mostManagers, mostJobs = 50, 10_000
	asked := slices.ContainsFunc([]string{"managers", "jobs", "roll", "kill"}, cmd.Flags().Changed)
	if err := checkFormat(format); err != nil {
		return err
	}
	switch {
	case format == "json" && !asked:
		return errors.New("--format json is for a load's report: add --jobs or --managers")
	case fleet.Managers < 1 || fleet.Managers > mostManagers:
		return fmt.Errorf("--managers must be from 1 to %d", mostManagers)
	case fleet.Jobs < 1 || fleet.Jobs > mostJobs:
		return fmt.Errorf("--jobs must be from 1 to %d", mostJobs)
	}
	options.Out = cmd.OutOrStdout()
	options.Display = drill.NewDisplay(cmd.OutOrStdout())
	fleet.JSON = format == "json"
	if fleet.JSON {
		options.Display = drill.NewDisplay(cmd.ErrOrStderr())
	}
	if asked {
		options.Fleet = &fleet
	}
	return nil
}

func drillLogger(g *globals) *slog.Logger { return g.logger(&config.Config{LogLevel: "warn"}) }

func drillOpener(log *slog.Logger) drill.NewOpener {
	return func(host shell.Options, metrics prometheus.Registerer) executor.Opener {
		return newOpener(kubernetes.NewClusters(log, metrics), metrics, host)
	}
}

func runDrill(ctx context.Context, g *globals, options drill.Options) error {
	g.stderr = options.Display.Above(g.stderr)
	log := drillLogger(g)
	program, err := os.Executable()
	if err != nil {
		return err
	}
	options.Log = log
	options.NewOpener = drillOpener(log)
	options.NewManagerCommand = func() *exec.Cmd {
		manager := exec.Command(program, "drill", "manager", "--log-level", g.level.Level().String(), "--log-format", g.logFormat)
		manager.Stderr = g.stderr
		return manager
	}

	if options.ConfigPath != "" {
		input, err := check.ReadForDrill(options.ConfigPath)
		if err != nil {
			return err
		}
		logFindings(log, input.Findings)
		options.Configs = input.Configs
		options.FromYAML = input.IsYAML
	}

	// A reader that goes away, as `head` does, must not end the drill before it has cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	unregister := context.AfterFunc(ctx, func() { time.AfterFunc(cleanupGrace, stop) })
	defer unregister()
	return drill.Run(ctx, options)
}
