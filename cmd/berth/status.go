package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/status"
)

const watchInterval = 2 * time.Second

var statusFormats = []string{"text", "json", "csv"}

type statusFlags struct {
	format string
	watch  bool
	table  status.TableOptions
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

With --namespace, it asks the pods of the chart and the operator there, through the API
server. In a pod of the chart, it asks all the managers of the release by default, but the
table's exit status and --format json are those of the pod's own manager.

It also shows what each project's jobs have requested and used in the last 24 hours, with
the largest waste first. --format csv writes only that, for a spreadsheet.

The exit status is 1 if the fleet is broken or degraded, or a manager does not answer.
With csv, it is 1 only if a manager is missing from the file.`,
		Example: `  berth status --namespace ci
  berth status
  berth status --watch ci-1:9252 ci-2:9252
  berth status --jobs berth.ci.svc
  berth status --format csv --namespace ci > usage.csv`,
	}
	searchFlags := addManagerSearchFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, addresses []string) error {
		if !slices.Contains(statusFormats, flags.format) {
			return fmt.Errorf("--format must be text or json, or csv for the use by project, not %q", flags.format)
		}
		if flags.watch && flags.format == "csv" {
			return errors.New("--watch does not go with --format csv")
		}
		search, err := searchFlags.open(addresses)
		if err != nil {
			return err
		}
		if flags.format == "json" { // scripts in a pod count on it to be about that pod, as when they wait for its jobs to end
			search.services = nil
		}
		if flags.watch {
			return watchStatus(cmd, g, search, flags)
		}
		return showStatus(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr(), search, flags)
	}
	set := cmd.Flags()
	set.BoolVarP(&flags.watch, "watch", "w", false, "show it again every two seconds")
	set.BoolVar(&flags.table.Jobs, "jobs", false, "list the jobs too")
	set.BoolVar(&flags.table.Projects, "projects", false, "list every project's use, not only the first five")
	set.StringVar(&flags.format, "format", "text", "text, json, or csv for the use by project")
	completeWith(cmd, "format", statusFormats...)
	return cmd
}

// showStatus shows the managers that answer, even if some do not. It fails if anything needs attention.
func showStatus(ctx context.Context, out, notices io.Writer, search managerSearch, flags statusFlags) error {
	answers, err := search.ask(ctx, status.ReportPath, notices)
	if err != nil {
		return err
	}
	report := status.Merge(answers.Reports...)
	if coverage := answers.UsageCoverage(report); coverage != "" && (flags.format == "csv" || flags.table.Projects) {
		printLine(notices, "%s", coverage)
	}
	switch flags.format {
	case "csv":
		return errors.Join(exportUsage(out, report), answers.Missing())
	case "json":
		return errors.Join(json.NewEncoder(out).Encode(report), health(answers.Answers))
	}
	if err := status.WriteTable(out, report, flags.table); err != nil {
		return err
	}
	if answers.own == nil {
		return health(answers.Answers)
	}
	// A probe in this pod must not fail because of another pod.
	for _, failure := range answers.Failures {
		printLine(notices, "A manager did not answer: %v", failure)
	}
	return health(*answers.own)
}

// health fails if a manager has not answered, or if something needs attention.
func health(answers status.Answers) error {
	report := status.Merge(answers.Reports...)
	if trouble := report.Trouble(); trouble != "" {
		return errors.Join(answers.Missing(), fmt.Errorf("%s: %s", report.Verdict(), status.Printable(trouble)))
	}
	return answers.Missing()
}

// exportUsage writes the use by project as CSV. It fails if that lacks a manager's jobs, since the file cannot say so.
func exportUsage(out io.Writer, report status.Report) error {
	if report.Usage == nil {
		return errors.New(status.NoUsage)
	}
	if err := status.WriteCSV(out, *report.Usage, report.Time); err != nil {
		return err
	}
	if omission := report.Usage.Omission(); omission != "" {
		return errors.New(status.Printable(omission))
	}
	return nil
}

func watchStatus(cmd *cobra.Command, g *globals, search managerSearch, flags statusFlags) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	const clearScreen = "\x1b[H\x1b[2J"
	file, _ := out.(*os.File)
	for {
		var frame bytes.Buffer
		if flags.format == "text" && file != nil && term.IsTerminal(int(file.Fd())) {
			frame.WriteString(clearScreen)
		}
		notices := cmd.ErrOrStderr()
		if flags.format == "text" { // the next frame would clear them away
			notices = &frame
		}
		if err := showStatus(ctx, &frame, notices, search, flags); err != nil && flags.format == "text" {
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
