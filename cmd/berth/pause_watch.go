package main

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"sync"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/kubernetes"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/pauselease"
	"github.com/berth-ci/berth/internal/logonce"
	"github.com/berth-ci/berth/internal/manager"
	"github.com/berth-ci/berth/internal/pause"
)

// pauseWatch keeps a manager's pauses up to date: from the file beside its config, and in a pod also from its namespace's Leases.
type pauseWatch struct {
	active pause.Active
	// leases is nil unless the manager runs in a pod, and has the rights.
	leases *pauselease.Watcher
	log    *slog.Logger

	// untilClose ends with close, which then waits for the loops.
	untilClose context.Context
	cancel     context.CancelFunc
	loops      sync.WaitGroup
}

// ownPodsPauseStore returns the Leases in the namespace of the pod that this process runs in.
func ownPodsPauseStore(clusters *kubernetes.Clusters) (pauselease.Store, error) {
	address, err := kubeapi.AddressOfOwnPod()
	if err != nil {
		return pauselease.Store{}, err
	}
	return clusters.PauseStore(address)
}

// watchPauses returns once it has read the pauses that exist, or ctx has ended. A file that it cannot read is an error.
func watchPauses(ctx context.Context, configPath string, clusters *kubernetes.Clusters, log *slog.Logger) (*pauseWatch, error) {
	w := &pauseWatch{log: log}
	if config.RunsInPod() {
		if err := w.loadLeases(ctx, clusters); err != nil && ctx.Err() == nil {
			log.Warn("This manager cannot be paused from the command line", "error", err)
		}
	}
	file := &pause.FileSource{File: pause.FileBeside(configPath), Active: &w.active}
	if err := file.Reload(); err != nil {
		return nil, err
	}
	w.untilClose, w.cancel = context.WithCancel(context.WithoutCancel(ctx))
	w.loops.Go(func() { w.followFile(file) })
	if w.leases != nil {
		w.loops.Go(func() { w.leases.Run(w.untilClose) })
	}
	return w, nil
}

func (w *pauseWatch) loadLeases(ctx context.Context, clusters *kubernetes.Clusters) error {
	store, err := ownPodsPauseStore(clusters)
	if err != nil {
		return err
	}
	leases := pauselease.NewWatcher(store, &w.active, w.log)
	if err := leases.Load(ctx); err != nil {
		return err
	}
	w.leases = leases
	return nil
}

// followFile reads the file every second, until close.
func (w *pauseWatch) followFile(file *pause.FileSource) {
	var problem logonce.Problem
	for backoff.Sleep(w.untilClose, backoff.UntilNextSecond()) {
		if err := file.Reload(); err == nil {
			problem.Ended()
		} else if problem.Occurred(err.Error()) {
			w.log.Error("Keeping the old pauses", "error", err)
		}
	}
}

// confirmFor has a manager that has started confirm the Leases that pause its entries and cells.
func (w *pauseWatch) confirmFor(running *manager.Manager) {
	if w.leases == nil {
		return
	}
	pod, _ := os.Hostname() // it is only a label
	w.loops.Go(func() { w.leases.Confirm(w.untilClose, cmp.Or(pod, "a manager"), running.Has) })
}

func (w *pauseWatch) close() {
	w.cancel()
	w.loops.Wait()
}
