package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/kubernetes"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/pause"
)

// pauseStore is a pause.File or a pauselease.Store.
type pauseStore interface {
	List(context.Context) (pause.List, error)
	Put(context.Context, pause.Pause) error
	Delete(context.Context, pause.Target) error
	fmt.Stringer
}

// pauseScopeFlags say which managers `berth pause` and `berth resume` are for, and which of an entry's cells.
type pauseScopeFlags struct {
	config  *string
	cluster config.Kubernetes
	cells   []string
}

func addPauseScopeFlags(cmd *cobra.Command) *pauseScopeFlags {
	flags := &pauseScopeFlags{config: configFlag(cmd)}
	cmd.Flags().StringSliceVar(&flags.cells, "cell", nil, "only the cell with this `name`; may be repeated")
	addNamespaceFlags(cmd, &flags.cluster)
	return flags
}

// pauseScope is the managers that a command is for.
type pauseScope struct {
	store pauseStore
	// mounted is the file in which the operator gives a Runner's pauses to its pods. It is empty outside a pod.
	mounted pause.File
	// config is nil with --namespace.
	config *config.Config
	cells  []string
}

// open chooses the store that those managers read. It makes no call.
func (f *pauseScopeFlags) open(g *globals) (scope pauseScope, err error) {
	if slices.Contains(f.cells, "") || f.cells != nil && len(f.cells) == 0 { // as from an unset variable, which must not pause the whole entry
		return scope, errors.New("--cell needs a cell's name")
	}
	scope.cells = f.cells
	clusters := kubernetes.NewClusters(g.logger(nil), prometheus.NewRegistry())
	if f.cluster.Namespace != "" {
		scope.store, err = clusters.PauseStore(kubeapi.AddressOf(&f.cluster))
		return scope, err
	}
	if f.cluster.Context != "" || f.cluster.Kubeconfig != "" {
		return scope, errNeedsNamespace
	}

	data, err := config.ReadFile(*f.config)
	if err != nil {
		return scope, fmt.Errorf("%w; name the managers' config with --config, or their pods' namespace with --namespace", err)
	}
	// Only the names matter, so the config need not be valid in this environment.
	scope.config = cmp.Or(config.Examine(*f.config, data, config.ExamineOptions{Purpose: config.ForCheck}).Config, &config.Config{})
	if !config.RunsInPod() {
		scope.store = pause.FileBeside(*f.config)
		return scope, nil
	}
	scope.mounted = pause.FileBeside(*f.config)
	scope.store, err = ownPodsPauseStore(clusters)
	return scope, err
}

// targets returns what the argument and --cell name. There is at least one.
func (s pauseScope) targets(args []string) (targets []pause.Target, err error) {
	var runner string
	switch {
	case len(args) == 1 && config.IsCreatedInGitLab(args[0]):
		return nil, errors.New("give the runner's name, and not its token")
	case len(args) == 1:
		runner = args[0]
	case s.config == nil:
		return nil, errors.New("name the runner, as `berth status` shows it")
	case len(s.config.Runners) != 1:
		return nil, fmt.Errorf("name the runner; %s", s.describeRunners())
	default:
		runner = s.config.Runners[0].Label()
	}
	if len(s.cells) == 0 {
		return []pause.Target{{Runner: runner}}, nil
	}
	for _, cell := range s.cells {
		targets = append(targets, pause.Target{Runner: runner, Cell: cell})
	}
	return targets, nil
}

// checkInConfig fails if there is a config, and it lacks the target.
func (s pauseScope) checkInConfig(target pause.Target) error {
	if s.config == nil {
		return nil
	}
	var (
		hasRunner bool
		cells     []string
	)
	for i := range s.config.Runners {
		runner := &s.config.Runners[i]
		if runner.Label() != target.Runner {
			continue
		}
		hasRunner = true
		for _, cell := range runner.ResolvedCells() {
			if cell.Cell.Name != "" {
				cells = append(cells, cell.Cell.Name)
			}
		}
	}
	switch {
	case !hasRunner: // the name is not quoted, since it may be a token
		return fmt.Errorf("no runner has that name; %s", s.describeRunners())
	case target.Cell == "" || slices.Contains(cells, target.Cell):
		return nil
	case cells == nil:
		return fmt.Errorf("runner %s has no cells; leave out --cell", target.Runner)
	}
	return fmt.Errorf("runner %s has no cell named %q; it has %q", target.Runner, target.Cell, cells)
}

func (s pauseScope) describeRunners() string {
	if len(s.config.Runners) == 0 {
		return "the config has none that can be read; see `berth check`"
	}
	var names []string
	for i := range s.config.Runners {
		names = append(names, s.config.Runners[i].Label())
	}
	return fmt.Sprintf("the config has %q", names)
}

// allPauses returns the stored pauses, and in a pod those of its Runner object too, sorted.
func (s pauseScope) allPauses(ctx context.Context) (pause.List, error) {
	pauses, err := s.store.List(ctx)
	if err == nil && s.mounted != "" {
		var mounted pause.List
		mounted, err = s.mounted.List(ctx)
		pauses = append(pauses, mounted...)
	}
	slices.SortStableFunc(pauses, func(a, b pause.Pause) int {
		return cmp.Or(cmp.Compare(a.Runner, b.Runner), cmp.Compare(a.Cell, b.Cell))
	})
	return pauses, err
}
