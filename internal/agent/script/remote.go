package script

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

// ErrBuildContainerGone means that the build container has gone.
var ErrBuildContainerGone = errors.New("the build container has gone")

// Listener is the helper's socket, on which it waits for the build container.
type Listener struct {
	ConnectInfo ConnectInfo
	listeners   []net.Listener
}

// Listen listens on all of those addresses that it can. Services may reach them too, so a caller must present a key.
func Listen(addresses ...Address) (*Listener, error) {
	l := &Listener{ConnectInfo: ConnectInfo{Key: rand.Text()}}
	var failures error
	for _, address := range addresses {
		listener, err := net.Listen(address.Network, address.Name)
		if err != nil {
			failures = errors.Join(failures, err)
			continue
		}
		l.listeners = append(l.listeners, listener)
		l.ConnectInfo.Addresses = append(l.ConnectInfo.Addresses, Address{address.Network, listener.Addr().String()})
	}
	if len(l.listeners) == 0 {
		return nil, failures
	}
	return l, nil
}

// Accept returns the first caller that has the key, and then listens no more.
// Its scripts print to the two writers until DiscardOutput.
func (l *Listener) Accept(ctx context.Context, stdout, stderr io.Writer) (*Remote, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	authenticated := make(chan *Remote)
	for _, listener := range l.listeners {
		defer listener.Close()
		go func() {
			for {
				conn, err := listener.Accept()
				if err != nil {
					return
				}
				go l.authenticate(ctx, conn, authenticated)
			}
		}()
	}
	select {
	case remote := <-authenticated:
		go remote.readFrames(stdout, stderr)
		return remote, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// authenticate sends a caller that has the key to the channel, and closes the connection of any other.
func (l *Listener) authenticate(ctx context.Context, conn net.Conn, authenticated chan<- *Remote) {
	caller := &frameConn{conn: conn, maxFrame: chunkSize}
	stopClosing := context.AfterFunc(ctx, func() { _ = conn.Close() })
	user, hasKey := l.receiveHello(caller)
	stillOpen := stopClosing()
	if !stillOpen || !hasKey {
		_ = conn.Close()
		return
	}
	select {
	case authenticated <- newRemote(user, caller):
	case <-ctx.Done():
		_ = conn.Close()
	}
}

// receiveHello reads a caller's first frame, and reports whether that is a hello with the right key.
func (l *Listener) receiveHello(caller *frameConn) (user User, hasKey bool) {
	kind, body, err := caller.receive()
	if err != nil || kind != frameHello {
		return User{}, false
	}
	var hello helloMessage
	if err := json.Unmarshal(body, &hello); err != nil {
		return User{}, false
	}
	return hello.User, subtle.ConstantTimeCompare([]byte(hello.Key), []byte(l.ConnectInfo.Key)) == 1
}

// Remote runs scripts in the build container.
type Remote struct {
	User    User
	conn    *frameConn
	results chan resultMessage // closed when the connection ends
	gone    chan struct{}      // likewise

	// outputMu guards discarding, and is held during each write. It is taken before any lock of the writers.
	outputMu   sync.Mutex
	discarding bool
}

func newRemote(user User, conn *frameConn) *Remote {
	return &Remote{User: user, conn: conn, results: make(chan resultMessage, 1), gone: make(chan struct{})}
}

// readFrames passes on the build container's output and results. Any other frame ends the connection.
func (r *Remote) readFrames(stdout, stderr io.Writer) {
	defer close(r.gone)
	defer close(r.results)
	defer r.Close()
	for {
		kind, body, err := r.conn.receive()
		if err != nil {
			return
		}
		switch kind {
		case frameStdout:
			r.print(stdout, body)
		case frameStderr:
			r.print(stderr, body)
		case frameResult:
			var result resultMessage
			if err := json.Unmarshal(body, &result); err != nil {
				return
			}
			if len(r.results) > 0 { // a second result for one script
				return
			}
			r.results <- result
		default:
			return
		}
	}
}

func (r *Remote) print(to io.Writer, text []byte) {
	r.outputMu.Lock()
	defer r.outputMu.Unlock()
	if !r.discarding {
		_, _ = to.Write(text)
	}
}

// DiscardOutput drops all further output. Once it returns, neither writer is written to again.
func (r *Remote) DiscardOutput() {
	r.outputMu.Lock()
	defer r.outputMu.Unlock()
	r.discarding = true
}

// Run implements Runner.
func (r *Remote) Run(ctx context.Context, command Command) (Result, error) {
	// The job can tamper with the build container's side, so a stop that gets no answer ends the connection.
	finished := make(chan struct{})
	defer close(finished)
	stopWatchdog := context.AfterFunc(ctx, func() {
		select {
		case <-finished:
		case <-time.After(killDelay + 5*time.Second):
			r.Close()
		}
	})
	defer stopWatchdog()

	if err := sendJSON(r.conn, frameRun, command); err != nil {
		return Result{}, ErrBuildContainerGone
	}
	var (
		result   resultMessage
		answered bool
	)
	select {
	case result, answered = <-r.results:
	case <-ctx.Done():
		_ = r.conn.send(frameStop, nil) // from this goroutine, so that it cannot hit the next script
		result, answered = <-r.results
	}
	switch {
	case !answered:
		return Result{}, ErrBuildContainerGone
	case result.Error != "":
		return Result{}, errors.New(result.Error)
	default:
		return result.Result, nil
	}
}

// Gone is closed when the connection has ended.
func (r *Remote) Gone() <-chan struct{} { return r.gone }

// IsConnected reports whether the connection is still open.
func (r *Remote) IsConnected() bool {
	select {
	case <-r.gone:
		return false
	default:
		return true
	}
}

// Keep has the build container go on running for that long, with all that its scripts have left in the background. It runs no more scripts.
func (r *Remote) Keep(duration time.Duration) error { return sendJSON(r.conn, frameKeep, duration) }

// Close lets the build container exit.
func (r *Remote) Close() { _ = r.conn.conn.Close() }
