// Package sizehistory remembers what a runner's jobs have used, for package sizing.
//
// Each manager learns of all the runner's jobs from its watch of pods, at no cost. A Secret passes that on to the managers that start later.
package sizehistory

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/logonce"
	"github.com/berth-ci/berth/internal/sizing"
)

const (
	// SecretKey holds the history, compressed with gzip.
	SecretKey = "history"
	// syncInterval is how long a run may go unsaved.
	syncInterval = time.Minute
	// urgentSyncDelay is the same for a run that was short of memory. Each manager waits for a random part of it, so that only one need write.
	urgentSyncDelay = 5 * time.Second
	// maxDecodedSize bounds what is read of the Secret.
	maxDecodedSize = 16 << 20
)

// SecretName returns the name of a runner's Secret.
func SecretName(owner job.Owner) string { return "berth-" + string(owner) + "-sizes" }

// Options say whose history a Store keeps, and where.
type Options struct {
	Pods        *podcache.Cache
	Owner       job.Owner
	ManagerName string
	// UsesSecret is false without the rights to it.
	UsesSecret bool
	Log        *slog.Logger
}

// Store is one manager's copy of a runner's history.
type Store struct {
	options Options
	// shortage receives when a job has been short of memory.
	shortage chan struct{}
	stop     context.CancelFunc
	loop     sync.WaitGroup

	mu      sync.Mutex
	history sizing.History
	// needsSync means that the Secret and this copy may differ.
	needsSync bool
}

// Open reads the Secret, and starts following the runner's pods. If the Secret cannot be read yet, jobs go unsized until it can.
func Open(ctx context.Context, options Options) *Store {
	s := &Store{options: options, shortage: make(chan struct{}, 1), stop: func() {}}
	options.Pods.OnPodEnded(options.ManagerName, s.AddRun)
	if !options.UsesSecret {
		return s
	}
	if err := s.sync(ctx); err != nil {
		options.Log.Warn("The history of jobs' sizes could not be read yet", "error", err)
	}
	// In a rollout, the manager before this one saves its last runs only now.
	s.setNeedsSync(true)
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.loop.Go(func() { s.syncLoop(ctx) })
	return s
}

// Runs returns a job's recent runs, oldest first. They must not be changed.
func (s *Store) Runs(key sizing.Key) []sizing.Run {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.history.Runs(key)
}

// AddRun records a pod that has ended. The manager has set its key, so a job can forge only its own figures.
func (s *Store) AddRun(pod *podcache.Pod) {
	key, hasKey := sizing.ParseKey(pod.SizingKey)
	if !hasKey || pod.Owner != s.options.Owner || pod.NeverRan() {
		return
	}
	jobID, _ := strconv.ParseInt(pod.JobID, 10, 64)
	outcome, _ := pod.AgentOutcome()
	failure := outcome.Failure
	if !outcome.Reported {
		failure, _ = pod.EndFailure()
	}
	run, ok := sizing.NewRun(jobID, outcome.Peaks, failure, time.Now())
	if !ok {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.history.Add(key, run) {
		return
	}
	s.needsSync = true
	if run.IsShortage() {
		select {
		case s.shortage <- struct{}{}:
		default:
		}
	}
}

// setNeedsSync returns the earlier value.
func (s *Store) setNeedsSync(needed bool) (was bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	was, s.needsSync = s.needsSync, needed
	return was
}

// syncLoop syncs whenever that is needed, and a last time when ctx ends.
func (s *Store) syncLoop(ctx context.Context) {
	var problem logonce.Problem
	for ctx.Err() == nil {
		select {
		case <-s.shortage:
			backoff.Sleep(ctx, rand.N(urgentSyncDelay))
		case <-time.After(syncInterval):
		case <-ctx.Done():
		}
		if !s.setNeedsSync(false) {
			continue
		}
		syncing, cancel := context.WithTimeout(context.WithoutCancel(ctx), podcache.WatchLag)
		err := s.sync(syncing)
		cancel()
		if err == nil {
			problem.Ended()
			continue
		}
		s.setNeedsSync(true)
		if problem.Occurred("") {
			s.options.Log.Warn("The history of jobs' sizes could not be saved", "error", err)
		}
	}
}

// sync merges the Secret into this copy, and writes the result if the Secret lacks any of it.
func (s *Store) sync(ctx context.Context) error {
	lostRace := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	return backoff.Retry(ctx, lostRace, func() error { return s.syncOnce(ctx) })
}

func (s *Store) syncOnce(ctx context.Context) error {
	client := s.options.Pods.Client
	name := SecretName(s.options.Owner)
	secret := &corev1.Secret{}
	write := kubeapi.Request{Call: kubeapi.UpdateSizes, Name: name, Body: secret}
	stored := &sizing.History{}
	switch err := client.Do(ctx, kubeapi.Request{Call: kubeapi.GetSizes, Name: name, Into: secret}); {
	case apierrors.IsNotFound(err):
		secret.ObjectMeta = metav1.ObjectMeta{Name: name, Labels: map[string]string{jobpod.OwnerLabel: string(s.options.Owner)}}
		write = kubeapi.Request{Call: kubeapi.CreateSizes, Body: secret}
	case err != nil:
		return err
	default:
		if stored, err = Decode(secret.Data[SecretKey]); err != nil {
			s.options.Log.Warn("The history of jobs' sizes is damaged, and begins again", "secret", name, "error", err)
			stored = &sizing.History{}
		}
	}

	// The watch of pods waits for the lock, so the copy is encoded without it.
	var merged sizing.History
	now := time.Now()
	s.mu.Lock()
	s.history.Merge(stored, now)
	merged.Merge(&s.history, now)
	s.mu.Unlock()
	if merged.Equal(stored) {
		return nil
	}
	secret.Data = map[string][]byte{SecretKey: Encode(&merged)}
	return client.Do(ctx, write)
}

// Encode returns a history as the Secret holds it.
func Encode(history *sizing.History) []byte {
	var data bytes.Buffer
	compressor := gzip.NewWriter(&data)
	_ = history.Encode(compressor) // writes to a buffer cannot fail
	_ = compressor.Close()
	return data.Bytes()
}

// Decode reads what Encode wrote.
func Decode(data []byte) (*sizing.History, error) {
	decompressor, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return sizing.Decode(io.LimitReader(decompressor, maxDecodedSize))
}

// Close stops following the pods, and saves what is new.
func (s *Store) Close() {
	s.options.Pods.OnPodEnded(s.options.ManagerName, nil)
	s.stop()
	s.loop.Wait()
}
