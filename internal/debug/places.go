package debug

import (
	"cmp"
	"log/slog"
	"slices"

	"github.com/berth-ci/berth/internal/config"
)

// Executors are those whose jobs can be debugged, in the order in which they are searched.
var Executors = []string{config.ExecutorShell, config.ExecutorDocker, config.ExecutorKubernetes}

// Search says where to look for a job. The zero value is this host, and the daemon and the cluster of the caller's environment.
type Search struct {
	// Executor is one of Executors. If it is empty they all are searched, or only Kubernetes if any of the next three is set.
	Executor                       string
	Kubeconfig, Context, Namespace string
	// Config, unless it is nil, has the daemons and clusters in place of the environment's, and their credentials.
	Config *config.Config
}

// Places returns where to look, in order.
func (s Search) Places(log *slog.Logger) []Place {
	only := s.Executor
	if only == "" && cmp.Or(s.Kubeconfig, s.Context, s.Namespace) != "" {
		only = config.ExecutorKubernetes
	}
	var places []Place
	for _, runner := range s.runners() {
		switch {
		case only != "" && runner.Executor != only:
		case runner.Executor == config.ExecutorShell && !slices.Contains(places, Place(Host{})):
			places = append(places, Host{})
		case runner.Executor == config.ExecutorDocker:
			places = append(places, Docker{Settings: &runner.Docker})
		case runner.InCluster():
			settings := runner.Kubernetes
			settings.Kubeconfig = cmp.Or(s.Kubeconfig, settings.Kubeconfig)
			settings.Context = cmp.Or(s.Context, settings.Context)
			settings.Namespace = cmp.Or(s.Namespace, settings.Namespace)
			places = append(places, Cluster{Settings: &settings, Log: log})
		}
	}
	return places
}

// runners returns the config's entries and cells, or without a config an empty entry for each executor.
func (s Search) runners() (runners []*config.Runner) {
	if s.Config == nil {
		for _, name := range Executors {
			runners = append(runners, &config.Runner{Executor: name})
		}
		return runners
	}
	for i := range s.Config.Runners {
		runners = append(runners, s.Config.Runners[i].ResolvedCells()...)
	}
	return runners
}
