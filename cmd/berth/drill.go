package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/drill"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/shell"
)

// clearingGrace is how long after the first signal others are ignored, so that a double Ctrl-C leaves nothing behind.
const clearingGrace = 5 * time.Second

func newDrillCommand(g *globals) *cobra.Command {
	var options drill.Options
	cmd := &cobra.Command{
		Use:   "drill",
		Short: "Run real jobs against a built-in GitLab",
		Long: `Drill runs a small pipeline through the real manager, against a GitLab simulator, and
checks each result. With no flags it uses the shell executor and needs only git.

With --config it drills that file's runners on their real executors. It never contacts
the GitLab that the file names, and removes the pods and caches that it makes.`,
		Example: `  berth drill
  berth drill --config config.toml
  berth drill --config config.toml --name pods --image busybox --advertise-address 10.0.0.7`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			for _, name := range []string{"config", "name", "image", "advertise-address"} {
				if cmd.Flags().Changed(name) && options.ConfigPath == "" {
					return fmt.Errorf("--%s needs a config file to drill: name one with --config FILE", name)
				}
			}
			options.Display = drill.NewDisplay(cmd.OutOrStdout())
			return runDrill(cmd.Context(), g, options)
		},
	}
	set := cmd.Flags()
	// Not configFlag: a drill must never reach a real cluster unasked.
	set.StringVarP(&options.ConfigPath, "config", "c", "", "drill the runners of this config `file`")
	_ = cmd.MarkFlagFilename("config", "toml") // fails only for an unknown flag
	set.StringVarP(&options.Name, "name", "n", "", "drill only the runner of this `name`")
	set.StringVar(&options.Image, "image", "", "the `image` for pods, in place of the config's; it needs only sh")
	set.StringVar(&options.AdvertiseAddress, "advertise-address", "",
		"the `host[:port]` at which pods reach this machine (default: its address on the route to the API server)")
	return cmd
}

func runDrill(ctx context.Context, g *globals, options drill.Options) error {
	g.stderr = options.Display.Above(g.stderr)
	log := g.logger(&config.Config{LogLevel: "warn"})
	options.Log = log
	options.NewOpener = func(host shell.Options) executor.Opener { return newOpener(log, prometheus.NewRegistry(), host) }

	if options.ConfigPath != "" {
		data, err := config.Read(options.ConfigPath)
		if err != nil {
			return err
		}
		var findings config.Findings
		if options.Config, findings, err = config.Examine(options.ConfigPath, data, config.Reading{Purpose: config.ForDrill}).Result(); err != nil {
			return err
		}
		logFindings(log, findings)
	}

	// A reader that goes away, as `head` does, must not end the drill before it has cleared up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(clearingGrace, stop) })()
	return drill.Run(ctx, options)
}
