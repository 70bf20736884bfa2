package main

import (
	"context"
	"fmt"
	"io"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/berth-ci/berth/internal/check"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/kubernetes"
)

type checkFlags struct {
	format       string
	strict, live bool
}

func newCheckCommand(g *globals) *cobra.Command {
	var flags checkFlags
	cmd := &cobra.Command{
		Use:     "check [FILE...]",
		Aliases: []string{"lint"},
		Short:   "Find what is wrong with a config",
		Long: `Check reads each config.toml, registration template, Helm values file or Runner manifest,
and reports all that it finds, with the line, the consequence and the fix. It prints no secret.

The exit status is 1 if there is an error, or with --strict a warning.`,
		Example: `  berth check                              # the config that run would read
  berth check config.toml values.yaml runner.yaml
  berth check --format json --strict config.toml
  berth check --live config.toml           # also ask GitLab, the cluster and the bucket`,
	}
	fallback := configFlag(cmd)
	set := cmd.Flags()
	set.StringVar(&flags.format, "format", "text", "text or json")
	set.BoolVar(&flags.strict, "strict", false, "fail on warnings too")
	set.BoolVar(&flags.live, "live", false, "also ask the real GitLab, cluster and bucket; no job is taken")
	completeWith(cmd, "format", "text", "json")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if len(paths) == 0 {
			paths = []string{*fallback}
		}
		return runCheck(cmd.Context(), g, cmd.OutOrStdout(), paths, flags)
	}
	return cmd
}

func runCheck(ctx context.Context, g *globals, out io.Writer, paths []string, flags checkFlags) error {
	if err := checkFormat(flags.format); err != nil {
		return err
	}
	write := check.WriteText
	if flags.format == "json" {
		write = check.WriteJSON
	}
	log := g.logger(&config.Config{LogLevel: "warn"})
	clusters := kubernetes.NewClusters(log, prometheus.NewRegistry())

	reports := make([]*check.Report, len(paths))
	for i, path := range paths {
		reports[i] = check.ReadFile(path)
		reports[i].AddPauses(ctx)
		if flags.live {
			reports[i].Live(ctx, clusters.Inspect)
		}
	}
	if err := write(out, reports); err != nil {
		return err
	}
	if counts := check.Count(reports...); counts.Errors > 0 || flags.strict && counts.Warnings > 0 {
		return fmt.Errorf("the check failed: %s", counts)
	}
	return nil
}
