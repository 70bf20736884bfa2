package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/status"
)

const watchInterval = 2 * time.Second

type statusFlags struct {
	format      string
	watch, jobs bool
}

func newStatusCommand(g *globals) *cobra.Command {
	var flags statusFlags
	cmd := &cobra.Command{
		Use:   "status [ADDRESS...]",
		Short: "Show whether managers are idle, full or broken",
		Long: `Status asks each manager at its listen_address, and shows them as one fleet. An address
is host:port or a URL. A host name with several addresses, such as a headless Service's,
stands for all of them. The default is $LISTEN_ADDRESS, or else the config's
listen_address, or else localhost:9252.

The exit status is 1 if the fleet is broken or degraded, or a manager does not answer.`,
		Example: `  berth status
  berth status --watch ci-1:9252 ci-2:9252
  berth status --jobs berth.ci.svc`,
	}
	path := configFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, managers []string) error {
		if flags.format != "text" && flags.format != "json" {
			return fmt.Errorf("--format must be text or json, not %q", flags.format)
		}
		if len(managers) == 0 {
			managers = []string{localManagerAddress(*path)}
		}
		if flags.watch {
			return watchStatus(cmd.Context(), g, cmd.OutOrStdout(), managers, flags)
		}
		return showStatus(cmd.Context(), cmd.OutOrStdout(), managers, flags)
	}
	set := cmd.Flags()
	set.BoolVarP(&flags.watch, "watch", "w", false, "show it again every two seconds")
	set.BoolVar(&flags.jobs, "jobs", false, "list the jobs too")
	set.StringVar(&flags.format, "format", "text", "text or json")
	completeWith(cmd, "format", "text", "json")
	return cmd
}

// localManagerAddress returns where a manager with this environment and config listens. The config need not exist, or be valid.
func localManagerAddress(configPath string) string {
	if address := os.Getenv("LISTEN_ADDRESS"); address != "" {
		return address
	}
	data, _ := config.ReadFile(configPath)
	cfg := config.Examine(configPath, data, config.ExamineOptions{Purpose: config.ForCheck}).Config
	if cfg != nil && cfg.ListenAddress != "" {
		return cfg.ListenAddress
	}
	return "localhost"
}

// showStatus shows the managers that answer, even if some do not. It fails if anything needs attention.
func showStatus(ctx context.Context, out io.Writer, managers []string, flags statusFlags) error {
	report, missing := status.Fetch(ctx, managers)
	if len(report.Managers) == 0 {
		return fmt.Errorf("no manager answers; each needs a listen_address: %w", missing)
	}
	var unhealthy error
	if trouble := report.Trouble(); trouble != "" {
		unhealthy = fmt.Errorf("%s: %s", report.Verdict(), status.Printable(trouble))
	}
	if flags.format == "json" {
		return errors.Join(json.NewEncoder(out).Encode(report), missing, unhealthy)
	}
	return errors.Join(status.WriteTable(out, report, flags.jobs), missing, unhealthy)
}

func watchStatus(ctx context.Context, g *globals, out io.Writer, managers []string, flags statusFlags) error {
	const clearScreen = "\x1b[H\x1b[2J"
	file, _ := out.(*os.File)
	for {
		var frame bytes.Buffer
		if flags.format == "text" && file != nil && term.IsTerminal(int(file.Fd())) {
			frame.WriteString(clearScreen)
		}
		if err := showStatus(ctx, &frame, managers, flags); err != nil && flags.format == "text" {
			fmt.Fprintf(&frame, "\n%v\n", err)
		} else if err != nil {
			g.reportFailure(err)
		}
		if _, err := frame.WriteTo(out); err != nil {
			return err
		}
		if !backoff.Sleep(ctx, watchInterval) {
			return nil
		}
	}
}
