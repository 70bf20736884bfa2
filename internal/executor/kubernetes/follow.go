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

// follower lists the objects that a label selector picks, and then watches them.
// Unlike an informer it says when it is behind, which is when the manager must neither take jobs nor give up on any.
type follower struct {
	client      *client
	list, watch Call
	selector    string
	newList     func() runtime.Object
	// replace gets the whole of each list, and change each event after it.
	replace func(objects []runtime.Object)
	change  func(object runtime.Object, deleted bool)
	// progress gets each version that the follower has come to. It may be nil.
	progress func(version string)
	// health gets nil when a watch has begun, and an error when it could not.
	health func(error)

	version string
	listed  bool
}

// relist reads from the API server's cache, but never from one that is behind what was seen before.
func (f *follower) relist(ctx context.Context) error {
	list := f.newList()
	options := &metav1.ListOptions{LabelSelector: f.selector, ResourceVersion: f.version}
	if f.version != "" {
		options.ResourceVersionMatch = metav1.ResourceVersionMatchNotOlderThan
	}
	if err := f.client.do(ctx, request{call: f.list, options: options, into: list}); err != nil {
		if mustRelist(err) {
			f.version = ""
		}
		return err
	}
	objects, err := meta.ExtractList(list)
	if err != nil {
		return err
	}
	f.replace(objects)
	f.listed = true
	return f.reach(list)
}

func (f *follower) reach(object runtime.Object) (err error) {
	f.version, err = meta.NewAccessor().ResourceVersion(object)
	if err == nil && f.progress != nil {
		f.progress(f.version)
	}
	return err
}

func mustRelist(err error) bool {
	return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) || apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge)
}

// run keeps watching from the last list, or makes one first, until ctx ends.
func (f *follower) run(ctx context.Context) {
	var pace backoff.Backoff
	for ctx.Err() == nil {
		var err error
		if !f.listed {
			err = f.relist(ctx)
		}
		began := time.Now()
		if f.listed {
			err = f.follow(ctx)
			f.listed = !mustRelist(err)
		}
		if time.Since(began) > time.Second {
			pace = backoff.Backoff{}
		}
		if err != nil && ctx.Err() == nil {
			f.health(err)
			backoff.Sleep(ctx, pace.Next(err))
		}
	}
}

var errShortWatch = errors.New("the watch ended as soon as it began")

// follow makes one watch. Its end after a while is no error: the server is asked to end it.
func (f *follower) follow(ctx context.Context) error {
	length := 5*time.Minute + rand.N(5*time.Minute)
	ctx, cancel := context.WithTimeout(ctx, length+callTimeout)
	defer cancel()
	began := time.Now()
	unanswered := time.AfterFunc(callTimeout, cancel)
	watcher, err := f.client.watch(ctx, request{
		call: f.watch,
		options: &metav1.ListOptions{
			Watch:               true,
			LabelSelector:       f.selector,
			ResourceVersion:     f.version,
			AllowWatchBookmarks: true,
			TimeoutSeconds:      new(int64(length.Seconds())),
		},
	})
	unanswered.Stop()
	if err != nil {
		return err
	}
	defer watcher.Stop()
	// client-go turns a broken connection into a watch that ends at once, so only one that lasts is good news.
	const settling = 200 * time.Millisecond
	settled := time.After(settling)
	for {
		select {
		case <-settled:
			f.health(nil)
		case event, open := <-watcher.ResultChan():
			switch {
			case !open && time.Since(began) < settling:
				return errShortWatch
			case !open:
				return nil
			case event.Type == watch.Error:
				return apierrors.FromObject(event.Object)
			case event.Type != watch.Bookmark:
				f.change(event.Object, event.Type == watch.Deleted)
			}
			if err := f.reach(event.Object); err != nil {
				return err
			}
		}
	}
}
