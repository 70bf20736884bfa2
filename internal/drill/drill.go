// Package drill runs real jobs through the real manager and executors, against a GitLab simulator of its own.
package drill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os/exec"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/shell"
)

// Options say what to drill.
type Options struct {
	// ConfigPath is empty to drill the shell executor with its defaults. Otherwise Configs are what that file holds.
	Configs    []*config.Config
	ConfigPath string
	// FromYAML is true if the file is Helm values or manifests.
	FromYAML bool
	// Name picks the entries of that name. Empty picks all.
	Name string
	// Image and Namespace replace the entries' own. AdvertiseAddress is the host or host:port at which pods reach this process.
	Image, Namespace, AdvertiseAddress string

	// ListenAddress is where one of the drill's managers at a time serves its metrics and status. It may be empty.
	ListenAddress string

	// Fleet is nil to run the checks.
	Fleet *Fleet

	NewOpener NewOpener
	// NewManagerCommand returns the command of one manager process, which must call Serve.
	NewManagerCommand func() *exec.Cmd
	Display           *Display
	// Out receives a fleet's JSON.
	Out io.Writer
	Log *slog.Logger

	// config is that of the entry which is being drilled.
	config *config.Config
}

// target is an entry or a cell to drill, and the config that it is in.
type target struct {
	entry  config.Runner
	config *config.Config
}

// NewOpener returns the executors of one manager.
type NewOpener func(shell.Options, prometheus.Registerer) executor.Opener

var errInterrupted = errors.New("the drill was interrupted")

// Run drills each entry in turn, and fails unless all pass. When ctx ends, it cancels its jobs and still cleans up.
func Run(ctx context.Context, o Options) error {
	if _, err := exec.LookPath("git"); err != nil {
		return errors.New("the drill needs git, and there is none on the PATH: install git and try again")
	}
	if o.ConfigPath == "" {
		o.Configs = []*config.Config{{
			Concurrent:    maxParallelJobs,
			CheckInterval: 1,
			Runners:       []config.Runner{{Name: "shell", Executor: config.ExecutorShell, RequestConcurrency: 1, OutputLimit: 4096}},
		}}
	}
	targets, err := o.targets()
	if err != nil {
		return err
	}
	if err := o.checkListenAddress(); err != nil {
		return err
	}
	var (
		failed []string
		loads  []loadReport
	)
	for _, next := range targets {
		entry := next.entry
		o.config = next.config
		o.Display.printf("Drilling %s against a built-in GitLab\n", o.title(entry))
		var passed bool
		if o.Fleet == nil {
			found := o.drill(ctx, entry)
			o.Display.report(found, ctx.Err() != nil)
			passed = found.passed()
		} else {
			load := o.drillFleet(ctx, entry)
			o.Display.reportLoad(load)
			load.Passed = load.passed()
			passed = load.Passed
			loads = append(loads, load)
		}
		if ctx.Err() != nil {
			return errInterrupted
		}
		if !passed {
			failed = append(failed, o.title(entry))
		}
	}
	if o.Fleet != nil && o.Fleet.JSON {
		if err := o.writeJSON(loads); err != nil {
			return err
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("the drill failed for %s", strings.Join(failed, " and "))
	}
	if o.Fleet == nil {
		o.Display.nextSteps(o.ConfigPath, o.FromYAML)
	}
	return nil
}

// allTargets returns a target for each cell of each entry. An entry with no name is named by its position in the file.
func (o *Options) allTargets() (all []target) {
	position := 0
	for _, file := range o.Configs {
		for _, whole := range file.Runners {
			position++
			for _, cell := range whole.ResolvedCells() {
				entry := *cell
				entry.Name = cmp.Or(whole.Name, fmt.Sprintf("#%d", position))
				entry.Kubernetes.Image = cmp.Or(o.Image, entry.Kubernetes.Image)
				entry.Kubernetes.Namespace = cmp.Or(o.Namespace, entry.Kubernetes.Namespace)
				entry.Docker.Image = cmp.Or(o.Image, entry.Docker.Image)
				all = append(all, target{entry, file})
			}
		}
	}
	return all
}

// targets returns those that --name selects. It fails if any of them cannot be drilled.
func (o *Options) targets() ([]target, error) {
	var (
		chosen []target
		names  []string
	)
	for _, each := range o.allTargets() {
		entry := &each.entry
		runner := entry.Name
		entry.Name = entry.Title()
		names = append(names, entry.Name)
		namesCell := o.Name == entry.Name
		namesRunner := o.Name == "" || o.Name == runner
		if !namesCell && (!namesRunner || entry.Cell.Paused) {
			continue
		}
		if err := validateEntry(*entry); err != nil {
			return nil, fmt.Errorf("%s: runner %q %w", o.ConfigPath, entry.Name, err)
		}
		entry.Cell = config.CellID{}
		chosen = append(chosen, each)
	}
	switch {
	case len(names) == 0:
		return nil, fmt.Errorf("%s has no [[runners]] entry to drill", o.ConfigPath)
	case len(chosen) == 0:
		return nil, fmt.Errorf("%s has no runner named %q; it has %q", o.ConfigPath, o.Name, names)
	case o.AdvertiseAddress != "":
		_, _, err := splitAdvertised(o.AdvertiseAddress)
		return chosen, err
	}
	return chosen, nil
}

// checkListenAddress fails early if --listen-address cannot be bound.
func (o *Options) checkListenAddress() error {
	if o.ListenAddress == "" {
		return nil
	}
	listener, err := net.Listen("tcp", config.WithDefaultPort(o.ListenAddress))
	if err != nil {
		return fmt.Errorf("--listen-address: %w", err)
	}
	return listener.Close()
}

// validateEntry checks for the settings that a template may leave out, but a drill needs.
func validateEntry(entry config.Runner) error {
	switch {
	case entry.Executor == "":
		return fmt.Errorf("has no executor: set it to %s", strings.Join(config.Executors, " or "))
	case entry.HasMachines():
		return errors.New("has a pool of machines, which a drill would take from the managers that are running; use `berth check --live`, or pick another entry with --name")
	case entry.OverSSH() && !entry.CanRun():
		return errors.New("has no host in [runners.ssh]")
	case entry.InContainers() && imageOf(entry) == "":
		return fmt.Errorf("has no image in [runners.%s]: name one that has sh with --image", entry.Executor)
	case entry.InCluster() && entry.Kubernetes.Namespace == "":
		return errors.New("gets its namespace only when it is installed: name one with --namespace")
	case entry.Cache.HasBucket() && entry.Cache.BucketName() == "":
		return fmt.Errorf("names no bucket in [runners.cache.%s]", entry.Cache.Type)
	}
	return nil
}

// onThisMachine reports whether the entry's jobs share the drill's loopback and its disk.
func onThisMachine(entry config.Runner) bool { return !entry.InContainers() && !entry.OverSSH() }

func imageOf(entry config.Runner) string {
	if entry.InCluster() {
		return entry.Kubernetes.Image
	}
	return entry.Docker.Image
}

func (o *Options) title(entry config.Runner) string {
	switch {
	case o.ConfigPath == "":
		return "the shell executor"
	case entry.InCluster():
		return fmt.Sprintf("runner %q (kubernetes, namespace %s)", entry.Name, entry.Kubernetes.Namespace)
	case entry.OverSSH():
		return fmt.Sprintf("runner %q (ssh, %s)", entry.Name, entry.SSH)
	}
	return fmt.Sprintf("runner %q (%s)", entry.Name, entry.Executor)
}

// drill runs the checks for one entry, and cleans up.
func (o *Options) drill(ctx context.Context, entry config.Runner) checksReport {
	began := time.Now()
	s, err := newSandbox(ctx, o, entry)
	if err != nil {
		return checksReport{startErr: err}
	}
	var found checksReport
	found.startErr = s.startManager(ctx)
	if found.startErr == nil {
		found.runs = s.runChecks(ctx, checksFor(entry), o.Display)
	}
	if ctx.Err() != nil {
		o.Display.printf("Canceling the jobs and cleaning up...\n")
	}
	found.leftBehind = s.close()
	found.took = time.Since(began)
	return found
}

// runChecks runs the checks in order, side by side where they allow it.
func (s *sandbox) runChecks(ctx context.Context, checks []check, display *Display) []*checkRun {
	runs := make([]*checkRun, len(checks))
	for i, check := range checks {
		runs[i] = &checkRun{check: check, sandbox: s}
	}
	stopDisplay := display.follow(runs)
	defer stopDisplay()

	var running errgroup.Group
	running.SetLimit(s.parallelism)
	for _, t := range runs {
		if !t.exclusive {
			running.Go(func() error {
				t.run(ctx)
				return nil
			})
			continue
		}
		_ = running.Wait()
		t.run(ctx)
		if t.status().state == failed && t.essential {
			break
		}
	}
	_ = running.Wait()
	return runs
}
