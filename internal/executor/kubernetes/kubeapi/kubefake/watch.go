package kubefake

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strconv"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/watch"
	restwatch "k8s.io/client-go/rest/watch"
)

// watchStream is the body of a watch's response. Its reader walks through the server's history. It sends no bookmarks.
type watchStream struct {
	connection *Connection
	selector   selector
	// version is the last resource version that was looked at.
	version int
	// disconnects is the connection's count when the watch began.
	disconnects int
	endsAt      time.Time

	ctx    context.Context
	cancel context.CancelFunc
	unread bytes.Buffer
	events *restwatch.Encoder
}

// newWatchLocked starts a watch from the request's resource version.
// Like the real server, it reports a version that is too old in an event, and not in the response's status.
func (c *Connection) newWatchLocked(ctx context.Context, r Request) (io.ReadCloser, error) {
	selector, err := parseSelector(r)
	if err != nil {
		return nil, err
	}
	version, versionErr := strconv.Atoi(r.query.Get("resourceVersion"))
	seconds, timeoutErr := strconv.Atoi(r.query.Get("timeoutSeconds"))
	if versionErr != nil || timeoutErr != nil || version < firstVersion {
		return nil, apierrors.NewBadRequest("this server needs a watch's resourceVersion and timeoutSeconds")
	}
	w := &watchStream{
		connection:  c,
		selector:    selector,
		version:     version,
		disconnects: c.disconnects,
		endsAt:      time.Now().Add(time.Duration(seconds) * time.Second),
	}
	w.ctx, w.cancel = context.WithCancel(ctx)
	frames := protobuf.StreamSerializer.NewFrameWriter(&w.unread)
	w.events = restwatch.NewEncoder(streaming.NewEncoder(frames, protobuf.StreamSerializer.Serializer), encoder)
	if version >= c.server.compacted {
		return w, nil
	}
	w.endsAt = time.Now()
	expired := apierrors.NewResourceExpired(fmt.Sprintf("too old resource version: %d (%d)", version, c.server.compacted))
	return w, w.events.Encode(&watch.Event{Type: watch.Error, Object: &expired.ErrStatus})
}

func (w *watchStream) Read(p []byte) (int, error) {
	for w.unread.Len() == 0 {
		changed, wait, err := w.encodeDueEvents()
		if err != nil {
			return 0, err
		}
		if w.unread.Len() > 0 {
			break
		}
		select {
		case <-changed:
		case <-time.After(wait):
		case <-w.ctx.Done():
			return 0, io.EOF
		}
	}
	return w.unread.Read(p)
}

func (w *watchStream) Close() error {
	w.cancel()
	return nil
}

// encodeDueEvents encodes the events whose lag has passed. There may be more once changed is closed, or after wait.
func (w *watchStream) encodeDueEvents() (changed <-chan struct{}, wait time.Duration, err error) {
	s := w.connection.server
	s.mu.Lock()
	defer s.mu.Unlock()
	wait = time.Until(w.endsAt)
	switch {
	case w.connection.disconnects != w.disconnects:
		return nil, 0, syscall.ECONNRESET
	case wait <= 0:
		return nil, 0, io.EOF
	}
	for _, c := range s.history[w.version-firstVersion:] {
		if eventType, selected := w.eventType(c); selected {
			due := c.at.Add(w.connection.watchLag[c.resource])
			if time.Now().Before(due) {
				return s.changed, min(wait, time.Until(due)), nil
			}
			if err := w.events.Encode(&watch.Event{Type: eventType, Object: shallowCopy(c.after)}); err != nil {
				return nil, 0, err
			}
		}
		w.version++
	}
	return s.changed, wait, nil
}

// eventType says how a change looks through the selector, which an object can enter and leave.
func (w *watchStream) eventType(c change) (_ watch.EventType, selected bool) {
	before := w.selector.matches(c.key, c.before)
	after := !c.deleted && w.selector.matches(c.key, c.after)
	switch {
	case before && after:
		return watch.Modified, true
	case before:
		return watch.Deleted, true
	}
	return watch.Added, after
}
