package kubeapi

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/berth-ci/berth/internal/backoff"
)

// ListWatcher lists the objects that a label selector picks, and then watches them.
// Unlike an informer it reports when it is behind, which is when the manager must neither take jobs nor give up on any.
type ListWatcher struct {
	Client              *Client
	ListCall, WatchCall Call
	Selector            string
	NewList             func() runtime.Object
	// OnList gets all objects of each list.
	OnList func(objects []runtime.Object)
	// OnEvent gets each change after that.
	OnEvent func(object runtime.Object, deleted bool)
	// OnVersion gets each resource version that has been reached. It may be nil.
	OnVersion func(version string)
	// OnHealth gets nil when a watch is established, and an error when a list or a watch fails.
	OnHealth func(error)

	version string
	listed  bool
}

// Relist lists all objects. It may read from the API server's cache, but never from one that is behind what was seen before.
func (w *ListWatcher) Relist(ctx context.Context) error {
	list := w.NewList()
	options := &metav1.ListOptions{LabelSelector: w.Selector, ResourceVersion: w.version}
	if w.version != "" {
		options.ResourceVersionMatch = metav1.ResourceVersionMatchNotOlderThan
	}
	if err := w.Client.Do(ctx, Request{Call: w.ListCall, Options: options, Into: list}); err != nil {
		if mustRelist(err) {
			w.version = ""
		}
		return err
	}
	objects, err := meta.ExtractList(list)
	if err != nil {
		return err
	}
	w.OnList(objects)
	w.listed = true
	return w.recordVersion(list)
}

// recordVersion stores the resource version from which the next watch resumes.
func (w *ListWatcher) recordVersion(object runtime.Object) (err error) {
	w.version, err = meta.NewAccessor().ResourceVersion(object)
	if err == nil && w.OnVersion != nil {
		w.OnVersion(w.version)
	}
	return err
}

// mustRelist reports whether the server cannot resume from the resource version that it was given.
func mustRelist(err error) bool {
	return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) || apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge)
}

// Run keeps watching from the last list, or makes one first, until ctx ends.
func (w *ListWatcher) Run(ctx context.Context) {
	var retries backoff.Backoff
	for ctx.Err() == nil {
		var err error
		if !w.listed {
			err = w.Relist(ctx)
		}
		began := time.Now()
		if w.listed {
			err = w.watchOnce(ctx)
			w.listed = !mustRelist(err)
		}
		if time.Since(began) > time.Second {
			retries = backoff.Backoff{}
		}
		if err != nil && ctx.Err() == nil {
			w.OnHealth(err)
			backoff.Sleep(ctx, retries.Next(err))
		}
	}
}

var errShortWatch = errors.New("the watch ended as soon as it began")

// watchOnce applies the events of one watch. It asks the server to end that after 5 to 10 minutes, which is no error.
func (w *ListWatcher) watchOnce(ctx context.Context) error {
	length := 5*time.Minute + rand.N(5*time.Minute)
	ctx, cancel := context.WithTimeout(ctx, length+CallTimeout)
	defer cancel()
	began := time.Now()
	unanswered := time.AfterFunc(CallTimeout, cancel)
	watcher, err := w.Client.watch(ctx, Request{
		Call: w.WatchCall,
		Options: &metav1.ListOptions{
			Watch:               true,
			LabelSelector:       w.Selector,
			ResourceVersion:     w.version,
			AllowWatchBookmarks: true,
			TimeoutSeconds:      new(int64(length.Seconds())),
		},
	})
	unanswered.Stop()
	if err != nil {
		return err
	}
	defer watcher.Stop()
	// client-go turns a broken connection into a watch that ends at once, so only one that lasts counts as established.
	const minWatchDuration = 200 * time.Millisecond
	established := time.After(minWatchDuration)
	for {
		select {
		case <-established:
			w.OnHealth(nil)
		case event, open := <-watcher.ResultChan():
			switch {
			case !open && time.Since(began) < minWatchDuration:
				return errShortWatch
			case !open:
				return nil
			case event.Type == watch.Error:
				return apierrors.FromObject(event.Object)
			case event.Type != watch.Bookmark:
				w.OnEvent(event.Object, event.Type == watch.Deleted)
			}
			if err := w.recordVersion(event.Object); err != nil {
				return err
			}
		}
	}
}
