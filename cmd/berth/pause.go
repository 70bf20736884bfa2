package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/pauselease"
	"github.com/berth-ci/berth/internal/pause"
	"github.com/berth-ci/berth/internal/status"
)

const pauseReach = `With --namespace, or in a manager's pod, it reaches all managers in that namespace, through
a Lease there. Otherwise it reaches those that read this config, through a file beside it.
RUNNER is the name that "berth status" shows. It may be left out if the config has one runner.`

type pauseFlags struct {
	reason, by string
	wait       time.Duration
	list       bool
}

func newPauseCommand(g *globals) *cobra.Command {
	var flags pauseFlags
	cmd := &cobra.Command{
		Use:   "pause [RUNNER]",
		Short: "Stop taking jobs for a runner or a cell",
		Long: `Pause stops new jobs for a [[runners]] entry, or for some of its cells, until "berth resume".
Running jobs go on, and the pause outlasts restarts.

` + pauseReach,
		Example: `  sudo berth pause --reason "kernel update"
  berth pause linux --cell eu-1 --namespace ci --reason "the cluster is down"
  berth pause --list --namespace ci`,
		Args: cobra.MaximumNArgs(1),
	}
	scopeFlags := addPauseScopeFlags(cmd)
	set := cmd.Flags()
	set.StringVar(&flags.reason, "reason", "", "the `text` that the status, the metrics and the log show")
	set.StringVar(&flags.by, "by", "", "the `name` of who pauses (default: your user, in the cluster or on this machine)")
	set.DurationVar(&flags.wait, "wait", 30*time.Second, "how long to wait for a manager in a pod to confirm; 0 does not wait")
	set.BoolVar(&flags.list, "list", false, "only list the pauses")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		scope, err := scopeFlags.open(g)
		if err != nil {
			return err
		}
		if flags.list {
			return listPauses(cmd.Context(), cmd.OutOrStdout(), scope)
		}
		targets, err := scope.targets(args)
		if err != nil {
			return err
		}
		return pauseTargets(cmd.Context(), cmd.OutOrStdout(), scope, targets, flags)
	}
	return cmd
}

func newResumeCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume [RUNNER]",
		Short: "Take jobs again after `berth pause`",
		Long: `Resume ends the pause of a [[runners]] entry, or those of some of its cells. A cell that
was paused by itself stays paused when its entry is resumed.

` + pauseReach,
		Example: `  sudo berth resume
  berth resume linux --cell eu-1 --namespace ci`,
		Args: cobra.MaximumNArgs(1),
	}
	scopeFlags := addPauseScopeFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		scope, err := scopeFlags.open(g)
		if err != nil {
			return err
		}
		targets, err := scope.targets(args)
		if err != nil {
			return err
		}
		return resumeTargets(cmd.Context(), cmd.OutOrStdout(), scope, targets)
	}
	return cmd
}

// printLine prints a line that may hold another user's text, which must not control the terminal.
func printLine(out io.Writer, format string, args ...any) {
	fmt.Fprintln(out, status.Printable(fmt.Sprintf(format, args...)))
}

func listPauses(ctx context.Context, out io.Writer, scope pauseScope) error {
	pauses, err := scope.allPauses(ctx)
	if err != nil {
		return err
	}
	if len(pauses) == 0 {
		printLine(out, "There is no pause in %s.", scope.store)
	}
	for _, each := range pauses {
		printLine(out, "%s", each)
	}
	return nil
}

func pauseTargets(ctx context.Context, out io.Writer, scope pauseScope, targets []pause.Target, flags pauseFlags) error {
	earlier, err := scope.store.List(ctx)
	if err != nil {
		return err
	}
	by := flags.by
	if by == "" {
		by = callerName(ctx, scope.store)
	}
	var pauses pause.List
	for _, target := range targets {
		p := earlier.KeepingSince(pause.Pause{Target: target, By: by, Reason: flags.reason, Since: time.Now().UTC().Truncate(time.Second)})
		if err := cmp.Or(p.Validate(), scope.checkInConfig(target)); err != nil {
			return err
		}
		pauses = append(pauses, p)
	}
	for _, each := range pauses {
		if err := scope.store.Put(ctx, each); err != nil {
			return fmt.Errorf("%s is not paused: %w", each.Target, err)
		}
	}
	if leases, inCluster := scope.store.(pauselease.Store); inCluster && flags.wait > 0 {
		if err := awaitConfirmation(ctx, scope, leases, targets, flags.wait); err != nil {
			return err
		}
	}
	for _, target := range targets {
		printLine(out, "Paused %s, in %s.", target, scope.store)
	}
	printLine(out, "Running jobs go on, and a job request that is open may still bring one.")
	return nil
}

// awaitConfirmation fails unless a manager has each target. With no config at hand, nothing else shows a wrong name or namespace.
func awaitConfirmation(ctx context.Context, scope pauseScope, leases pauselease.Store, targets []pause.Target, wait time.Duration) error {
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	unconfirmed, err := leases.AwaitConfirmation(waiting, targets)
	if err != nil {
		return fmt.Errorf("the pause is stored, but it is not known whether a manager has it: %w", err)
	}
	if len(unconfirmed) == 0 {
		return nil
	}
	var names []string
	for _, target := range unconfirmed {
		names = append(names, target.String())
	}
	advice := "Check the name with `berth status`, and that the managers' pods are in that namespace"
	if scope.config == nil { // otherwise the names have been checked
		advice = cmp.Or(describeManagersRunners(ctx, leases.Client), advice)
	}
	return fmt.Errorf("no manager in %s has confirmed the pause of %s within %s. %s. The pause is stored for any manager that starts, until `berth resume`",
		leases, strings.Join(names, ", "), wait, advice)
}

// describeManagersRunners names the runners and cells of the managers in the client's namespace. It returns "" if they cannot be asked.
func describeManagersRunners(ctx context.Context, client *kubeapi.Client) string {
	answers, _ := askPods(ctx, client, status.ReportPath) // the right to pause does not include the right to ask
	var runners []string
	for _, runner := range status.Merge(answers.Reports...).Runners {
		var cells []string
		for _, cell := range runner.Cells {
			if cell.Name != "" {
				cells = append(cells, cell.Name)
			}
		}
		text := fmt.Sprintf("runner %q", runner.Name)
		if cells != nil {
			text += fmt.Sprintf(" with the cells %q", cells)
		}
		runners = append(runners, text)
	}
	if runners == nil {
		return ""
	}
	return "The managers that answer there have " + strings.Join(runners, ", ")
}

// callerName returns the user's name in the cluster, or else on this machine.
func callerName(ctx context.Context, store pauseStore) string {
	if leases, inCluster := store.(pauselease.Store); inCluster {
		if name, err := leases.Client.Username(ctx); err == nil {
			return name
		}
	}
	name := "uid " + strconv.Itoa(os.Getuid())
	if account, err := user.Current(); err == nil {
		name = account.Username
	}
	return cmp.Or(os.Getenv("SUDO_USER"), name)
}

func resumeTargets(ctx context.Context, out io.Writer, scope pauseScope, targets []pause.Target) error {
	stored, err := scope.store.List(ctx)
	if err != nil {
		return err
	}
	for _, target := range targets {
		if _, isPaused := stored.Find(target); !isPaused {
			if err := scope.checkInConfig(target); err != nil {
				return err
			}
			printLine(out, "There is no pause of %s in %s. One that a Runner object or the config has ends only by a change there.", target, scope.store)
			continue
		}
		if err := scope.store.Delete(ctx, target); err != nil {
			return fmt.Errorf("%s is still paused: %w", target, err)
		}
		printLine(out, "Resumed %s, in %s.", target, scope.store)
	}

	remaining, err := scope.allPauses(ctx)
	if err != nil {
		return err
	}
	for _, each := range remaining {
		if slices.Contains(targets, each.Target) {
			return fmt.Errorf("%s; only a change there resumes it", status.Printable(each.String()))
		}
		if each.Runner == targets[0].Runner {
			printLine(out, "Note that %s", each)
		}
	}
	return nil
}
