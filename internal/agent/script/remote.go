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

// ErrLost means that the build container has gone.
var ErrLost = errors.New("the build container has gone")

// Listener waits for the build container.
type Listener struct {
	Invitation Invitation
	listeners  []net.Listener
}

// Listen opens all of those addresses that it can. Services may reach them too, which is why there is a key.
func Listen(addresses ...Address) (*Listener, error) {
	l := &Listener{Invitation: Invitation{Key: rand.Text()}}
	var failures error
	for _, address := range addresses {
		listener, err := net.Listen(address.Network, address.Name)
		if err != nil {
			failures = errors.Join(failures, err)
			continue
		}
		l.listeners = append(l.listeners, listener)
		l.Invitation.Addresses = append(l.Invitation.Addresses, Address{address.Network, listener.Addr().String()})
	}
	if len(l.listeners) == 0 {
		return nil, failures
	}
	return l, nil
}

// Accept returns the first caller that has the key, and then listens no more.
// Its scripts print to the two writers until Mute.
func (l *Listener) Accept(ctx context.Context, stdout, stderr io.Writer) (*Remote, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	admitted := make(chan *Remote)
	for _, listener := range l.listeners {
		defer listener.Close()
		go func() {
			for {
				conn, err := listener.Accept()
				if err != nil {
					return
				}
				go l.admit(ctx, conn, admitted)
			}
		}()
	}
	select {
	case remote := <-admitted:
		go remote.relay(stdout, stderr)
		return remote, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (l *Listener) admit(ctx context.Context, conn net.Conn, admitted chan<- *Remote) {
	caller := &wire{conn: conn, maxFrame: chunkSize}
	stopClosing := context.AfterFunc(ctx, func() { _ = conn.Close() })
	account, hasKey := l.receiveHello(caller)
	stillOpen := stopClosing()
	if !stillOpen || !hasKey {
		_ = conn.Close()
		return
	}
	select {
	case admitted <- &Remote{Account: account, wire: caller, results: make(chan ended, 1)}:
	case <-ctx.Done():
		_ = conn.Close()
	}
}

// receiveHello reads a caller's first frame, and reports whether that is a hello with the right key.
func (l *Listener) receiveHello(caller *wire) (account Account, hasKey bool) {
	kind, body, err := caller.receive()
	if err != nil || kind != frameHello {
		return Account{}, false
	}
	var greeting hello
	if err := json.Unmarshal(body, &greeting); err != nil {
		return Account{}, false
	}
	return greeting.Account, subtle.ConstantTimeCompare([]byte(greeting.Key), []byte(l.Invitation.Key)) == 1
}

// Remote runs scripts in the build container.
type Remote struct {
	Account Account
	wire    *wire
	results chan ended // closed when the connection ends

	printing sync.Mutex
	muted    bool
}

func (r *Remote) relay(stdout, stderr io.Writer) {
	defer close(r.results)
	defer r.Close()
	for {
		kind, body, err := r.wire.receive()
		if err != nil {
			return
		}
		switch kind {
		case frameStdout:
			r.print(stdout, body)
		case frameStderr:
			r.print(stderr, body)
		case frameEnded:
			var end ended
			if err := json.Unmarshal(body, &end); err != nil {
				return
			}
			if len(r.results) > 0 { // a second result for one script
				return
			}
			r.results <- end
		default:
			return
		}
	}
}

func (r *Remote) print(to io.Writer, text []byte) {
	r.printing.Lock()
	defer r.printing.Unlock()
	if !r.muted {
		_, _ = to.Write(text)
	}
}

// Mute drops all further output. Once it returns, neither writer is written to again.
func (r *Remote) Mute() {
	r.printing.Lock()
	defer r.printing.Unlock()
	r.muted = true
}

// Run implements Runner.
func (r *Remote) Run(ctx context.Context, command Command) (Result, error) {
	// The build side is the job's to tamper with, so its obedience is not waited for without limit.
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

	if err := sendJSON(r.wire, frameRun, command); err != nil {
		return Result{}, ErrLost
	}
	var (
		end      ended
		answered bool
	)
	select {
	case end, answered = <-r.results:
	case <-ctx.Done():
		_ = r.wire.send(frameStop, nil) // from this goroutine, so that it cannot hit the next script
		end, answered = <-r.results
	}
	switch {
	case !answered:
		return Result{}, ErrLost
	case end.Error != "":
		return Result{}, errors.New(end.Error)
	default:
		return end.Result, nil
	}
}

// Close lets the build container exit.
func (r *Remote) Close() { _ = r.wire.conn.Close() }
