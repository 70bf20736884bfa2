package kubefake

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
)

// Connection is one client's way to the server, with that client's rights and network faults.
// It implements http.RoundTripper.
type Connection struct {
	server *Server

	// The server's lock guards the rest.
	requests []Request
	faults   []*Fault
	denied   func(Request) bool
	watchLag map[string]time.Duration
	down     bool
	// disconnects counts the calls of Disconnect, each of which breaks the open watches.
	disconnects int
}

// Fault makes some requests fail. Exactly one of Err, LoseReply and Hang must be set.
type Fault struct {
	// Request is matched against Request.String.
	Request string
	// Times is how many requests fail. Zero means all.
	Times int

	// Err is the answer, in place of carrying the request out. An API status is sent as such; any other error is the network's.
	Err error
	// LoseReply carries the request out, and then breaks the connection.
	LoseReply bool
	// Hang leaves the request unanswered, and not carried out, until the client gives up.
	Hang bool
}

// Connect returns a new connection, which has every right.
func (s *Server) Connect() *Connection {
	return &Connection{server: s, watchLag: map[string]time.Duration{}, denied: func(Request) bool { return false }}
}

// Inject adds a fault. Of several that match a request, the oldest applies.
func (c *Connection) Inject(fault Fault) {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	c.faults = append(c.faults, &fault)
}

// ClearFaults removes all that Inject has added.
func (c *Connection) ClearFaults() {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	c.faults = nil
}

// Deny has the server forbid the requests for which denied is true, and say so in access reviews.
func (c *Connection) Deny(denied func(Request) bool) {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	c.denied = denied
}

// DelayWatches makes the events of a resource arrive that much later.
func (c *Connection) DelayWatches(resource string, lag time.Duration) {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	c.watchLag[resource] = lag
	c.server.wakeWatchesLocked()
}

// Disconnect breaks the open watches, and refuses all requests until Reconnect.
func (c *Connection) Disconnect() {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	c.down = true
	c.disconnects++
	c.server.wakeWatchesLocked()
}

// Reconnect undoes Disconnect.
func (c *Connection) Reconnect() {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	c.down = false
}

// TakeRequests returns the requests that have reached the server since the last call.
func (c *Connection) TakeRequests() []Request {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	taken := c.requests
	c.requests = nil
	return taken
}

// RoundTrip implements http.RoundTripper.
func (c *Connection) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	r, err := parseRequest(request)
	if err := errors.Join(err, ctx.Err()); err != nil {
		return nil, err
	}
	fault := c.receive(r)
	switch {
	case fault.Hang:
		<-ctx.Done()
		return nil, ctx.Err()
	case fault.Err != nil:
		return errorResponse(fault.Err)
	}
	response, err := c.serve(ctx, r)
	switch {
	case fault.LoseReply:
		return nil, syscall.ECONNRESET
	case err != nil:
		return errorResponse(err)
	}
	return response, nil
}

// receive records a request, and returns the fault that applies to it or the zero Fault.
func (c *Connection) receive(r Request) Fault {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	if c.down {
		return Fault{Err: syscall.ECONNREFUSED}
	}
	c.requests = append(c.requests, r)
	if c.denied(r) {
		return Fault{Err: apierrors.NewForbidden(r.key().groupResource(), r.Name, errors.New("the user cannot "+r.String()))}
	}
	i := slices.IndexFunc(c.faults, func(fault *Fault) bool { return fault.Request == r.String() })
	if i < 0 {
		return Fault{}
	}
	fault := c.faults[i]
	fault.Times--
	if fault.Times == 0 {
		c.faults = slices.Delete(c.faults, i, i+1)
	}
	return *fault
}

func (c *Connection) serve(ctx context.Context, r Request) (*http.Response, error) {
	s := c.server
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case r.Verb == "watch":
		stream, err := c.newWatchLocked(ctx, r)
		return newResponse(http.StatusOK, runtime.ContentTypeProtobuf+";stream=watch", stream), err
	case r.Resource == "pods/log":
		text := s.logs[containerKey{r.Namespace, r.Name, r.query.Get("container")}]
		return newResponse(http.StatusOK, "text/plain", io.NopCloser(bytes.NewBufferString(text))), nil
	}
	object, err := c.handleLocked(r)
	switch {
	case err != nil:
		return nil, err
	case r.Verb == "create":
		return objectResponse(http.StatusCreated, object)
	}
	return objectResponse(http.StatusOK, object)
}

func newResponse(code int, contentType string, body io.ReadCloser) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {contentType}}, Body: body}
}

func objectResponse(code int, object runtime.Object) (*http.Response, error) {
	encoded, err := runtime.Encode(encoder, shallowCopy(object))
	if err != nil {
		return nil, err
	}
	return newResponse(code, runtime.ContentTypeProtobuf, io.NopCloser(bytes.NewReader(encoded))), nil
}

// errorResponse sends an API status as a response, and returns any other error as it is.
func errorResponse(err error) (*http.Response, error) {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return nil, err
	}
	response, err := objectResponse(int(status.ErrStatus.Code), &status.ErrStatus)
	if seconds, asked := apierrors.SuggestsClientDelay(status); asked && err == nil {
		response.Header.Set("Retry-After", strconv.Itoa(seconds))
	}
	return response, err
}
