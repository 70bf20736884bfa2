package script

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"io"
	"net"
	"time"
)

// ErrLost means that the build container has gone.
var ErrLost = errors.New("the build container has gone")

// Listener waits for the build container.
type Listener struct {
	Invitation Invitation
	listener   net.Listener
}

// Listen opens an abstract socket: under gVisor, containers share those but not socket files.
// Services can reach it too, which is why there is a key.
func Listen() (*Listener, error) {
	invitation := Invitation{Socket: "@berth-" + rand.Text(), Key: rand.Text()}
	listener, err := net.Listen("unix", invitation.Socket)
	return &Listener{Invitation: invitation, listener: listener}, err
}

// Accept returns the first caller that has the key, and then listens no more.
// Its scripts print to the two writers until Close.
func (l *Listener) Accept(ctx context.Context, stdout, stderr io.Writer) (*Remote, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer l.listener.Close()
	admitted := make(chan *Remote)
	go func() {
		for {
			conn, err := l.listener.Accept()
			if err != nil {
				return
			}
			go l.admit(ctx, conn, admitted)
		}
	}()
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
	giveUp := context.AfterFunc(ctx, func() { _ = conn.Close() })
	kind, body, err := caller.receive()
	var greeting hello
	if giveUp() && err == nil && kind == frameHello && json.Unmarshal(body, &greeting) == nil &&
		subtle.ConstantTimeCompare([]byte(greeting.Key), []byte(l.Invitation.Key)) == 1 {
		select {
		case admitted <- &Remote{Account: greeting.Account, wire: caller, results: make(chan ended, 1)}:
			return
		case <-ctx.Done():
		}
	}
	_ = conn.Close()
}

// Remote runs scripts in the build container.
type Remote struct {
	Account Account
	wire    *wire
	results chan ended // closed when the connection ends
}

func (r *Remote) relay(stdout, stderr io.Writer) {
	defer close(r.results)
	defer r.Close()
	for {
		kind, body, err := r.wire.receive()
		var end ended
		switch {
		case err != nil:
			return
		case kind == frameStdout:
			_, _ = stdout.Write(body)
		case kind == frameStderr:
			_, _ = stderr.Write(body)
		case kind == frameEnded && json.Unmarshal(body, &end) == nil && len(r.results) == 0:
			r.results <- end
		default:
			return
		}
	}
}

// Run implements Runner.
func (r *Remote) Run(ctx context.Context, command Command) (Result, error) {
	// The build side is the job's to tamper with, so its obedience is not waited for without limit.
	finished := make(chan struct{})
	defer close(finished)
	sent := make(chan struct{})
	defer context.AfterFunc(ctx, func() {
		hangUp := time.AfterFunc(killDelay+5*time.Second, r.Close)
		defer hangUp.Stop()
		<-sent
		_ = r.wire.send(frameStop, nil)
		<-finished
	})()
	err := sendJSON(r.wire, frameRun, command)
	close(sent)
	if err != nil {
		return Result{}, ErrLost
	}
	switch end, ok := <-r.results; {
	case !ok:
		return Result{}, ErrLost
	case end.Error != "":
		return Result{}, errors.New(end.Error)
	default:
		return end.Result, nil
	}
}

// Close lets the build container exit.
func (r *Remote) Close() { _ = r.wire.conn.Close() }
