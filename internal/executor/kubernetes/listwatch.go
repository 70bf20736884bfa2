package kubernetes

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

// listWatcher lists the objects that a label selector picks, and then watches them.
// Unlike an informer it reports when it is behind, which is when the manager must neither take jobs nor give up on any.
type listWatcher struct {
	client              *client
	listCall, watchCall Call
	selector            string
	newList             func() runtime.Object
	// onList gets all objects of each list.
	onList func(objects []runtime.Object)
	// onEvent gets each change after that.
	onEvent func(object runtime.Object, deleted bool)
	// onVersion gets each resource version that has been reached. It may be nil.
	onVersion func(version string)
	// onHealth gets nil when a watch is established, and an error when a list or a watch fails.
	onHealth func(error)

	version string
	listed  bool
}

// relist lists all objects. It may read from the API server's cache, but never from one that is behind what was seen before.
func (w *listWatcher) relist(ctx context.Context) error {
	list := w.newList()
	options := &metav1.ListOptions{LabelSelector: w.selector, ResourceVersion: w.version}
	if w.version != "" {
		options.ResourceVersionMatch = metav1.ResourceVersionMatchNotOlderThan
	}
	if err := w.client.do(ctx, request{call: w.listCall, options: options, into: list}); err != nil {
		if mustRelist(err) {
			w.version = ""
		}
		return err
	}
	objects, err := meta.ExtractList(list)
	if err != nil {
		return err
	}
	w.onList(objects)
	w.listed = true
	return w.recordVersion(list)
}

// recordVersion stores the resource version from which the next watch resumes.
func (w *listWatcher) recordVersion(object runtime.Object) (err error) {
	w.version, err = meta.NewAccessor().ResourceVersion(object)
	if err == nil && w.onVersion != nil {
		w.onVersion(w.version)
	}
	return err
}

// mustRelist reports whether the server cannot resume from the resource version that it was given.
func mustRelist(err error) bool {
	return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) || apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge)
}

// run keeps watching from the last list, or makes one first, until ctx ends.
func (w *listWatcher) run(ctx context.Context) {
	var retries backoff.Backoff
	for ctx.Err() == nil {
		var err error
		if !w.listed {
			err = w.relist(ctx)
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
			w.onHealth(err)
			backoff.Sleep(ctx, retries.Next(err))
		}
	}
}

var errShortWatch = errors.New("the watch ended as soon as it began")

// watchOnce applies the events of one watch. It asks the server to end that after 5 to 10 minutes, which is no error.
func (w *listWatcher) watchOnce(ctx context.Context) error {
	length := 5*time.Minute + rand.N(5*time.Minute)
	ctx, cancel := context.WithTimeout(ctx, length+callTimeout)
	defer cancel()
	began := time.Now()
	unanswered := time.AfterFunc(callTimeout, cancel)
	watcher, err := w.client.watch(ctx, request{
		call: w.watchCall,
		options: &metav1.ListOptions{
			Watch:               true,
			LabelSelector:       w.selector,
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
			w.onHealth(nil)
		case event, open := <-watcher.ResultChan():
			switch {
			case !open && time.Since(began) < minWatchDuration:
				return errShortWatch
			case !open:
				return nil
			case event.Type == watch.Error:
				return apierrors.FromObject(event.Object)
			case event.Type != watch.Bookmark:
				w.onEvent(event.Object, event.Type == watch.Deleted)
			}
			if err := w.recordVersion(event.Object); err != nil {
				return err
			}
		}
	}
}
