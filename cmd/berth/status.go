package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/status"
)

const watchInterval = 2 * time.Second

type statusFlags struct {
	format      string
	watch, jobs bool
}

func newStatusCommand() *cobra.Command {
	var flags statusFlags
	cmd := &cobra.Command{
		Use:   "status [ADDRESS...]",
		Short: "Show whether managers are idle, full or broken",
		Long: `Status asks each manager at its listen_address, and shows them as one fleet. An address
is host:port or a URL. A host name with several addresses, such as a headless Service's,
stands for all of them. The default is $LISTEN_ADDRESS, or else localhost:9252.

The exit status is 1 if a manager does not answer.`,
		Example: `  berth status
  berth status --watch ci-1:9252 ci-2:9252
  berth status --jobs berth.ci.svc`,
		RunE: func(cmd *cobra.Command, managers []string) error {
			if flags.format != "text" && flags.format != "json" {
				return fmt.Errorf("--format must be text or json, not %q", flags.format)
			}
			if len(managers) == 0 {
				managers = []string{cmp.Or(os.Getenv("LISTEN_ADDRESS"), "localhost")}
			}
			if flags.watch {
				return watchStatus(cmd.Context(), cmd.OutOrStdout(), managers, flags)
			}
			return showStatus(cmd.Context(), cmd.OutOrStdout(), managers, flags)
		},
	}
	set := cmd.Flags()
	set.BoolVarP(&flags.watch, "watch", "w", false, "show it again every two seconds")
	set.BoolVar(&flags.jobs, "jobs", false, "list the jobs too")
	set.StringVar(&flags.format, "format", "text", "text or json")
	completeWith(cmd, "format", "text", "json")
	return cmd
}

// showStatus shows the managers that answer, even if some do not.
func showStatus(ctx context.Context, out io.Writer, managers []string, flags statusFlags) error {
	report, missing := status.Fetch(ctx, managers)
	switch {
	case len(report.Managers) == 0:
		return fmt.Errorf("no manager answers; each needs a listen_address: %w", missing)
	case flags.format == "json":
		return cmp.Or(json.NewEncoder(out).Encode(report), missing)
	}
	return cmp.Or(status.WriteTable(out, report, flags.jobs), missing)
}

func watchStatus(ctx context.Context, out io.Writer, managers []string, flags statusFlags) error {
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
			fmt.Fprintln(os.Stderr, "berth:", err)
		}
		if _, err := frame.WriteTo(out); err != nil || !backoff.Sleep(ctx, watchInterval) {
			return err
		}
	}
}
