package hostagent

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
)

var (
	// ErrRefused means that the slot table does not allow the request.
	ErrRefused = errors.New("the machine's slot table refuses")
	// ErrDisconnected means that the request may or may not have been carried out.
	ErrDisconnected = errors.New("the connection to the machine was lost")
)

const maxReportSize = 64 << 20

// Session is a manager's side of one connection to its host agent. It is safe for concurrent use.
type Session struct {
	conn io.ReadWriteCloser
	// Lifetime ends with the session, and has the reason as its cause.
	Lifetime context.Context
	end      context.CancelCauseFunc

	// writeMu keeps requests whole. It is never held together with mu.
	writeMu sync.Mutex

	// mu guards lastID and replies.
	mu     sync.Mutex
	lastID uint64
	// replies has a channel for each request that has not been answered.
	replies map[uint64]chan Report
}

// Open starts a session on a connection to a host agent, and returns the machine's state.
// It returns ErrRefused if the machine is another runner's.
// The session calls onState with each state that is reported, in order, before the call that led to it returns, and with no lock held.
func Open(ctx context.Context, conn io.ReadWriteCloser, hello Hello, onState func(*Session, State)) (*Session, State, error) {
	s := &Session{conn: conn, replies: map[uint64]chan Report{}}
	s.Lifetime, s.end = context.WithCancelCause(context.Background())
	context.AfterFunc(s.Lifetime, func() { _ = conn.Close() })
	go s.readLoop(onState)
	first, err := s.Call(ctx, Request{Op: OpHello, Hello: hello})
	if err != nil {
		s.Close()
		return nil, State{}, err
	}
	go s.heartbeatLoop()
	return s, first.State, nil
}

// Close ends the host agent, and so this manager's reservations.
func (s *Session) Close() { s.end(ErrDisconnected) }

// heartbeatLoop pings the host agent until the session ends.
func (s *Session) heartbeatLoop() {
	for backoff.Sleep(s.Lifetime, heartbeatInterval) {
		_, _ = s.Call(s.Lifetime, Request{Op: OpPing}) // a missing reply ends the session by its timeout
	}
}

// readLoop passes on reports until the connection closes or falls silent, and then ends the session.
func (s *Session) readLoop(onState func(*Session, State)) {
	silenceTimer := time.AfterFunc(silenceTimeout, func() {
		s.end(fmt.Errorf("%w: it was silent for %s", ErrDisconnected, silenceTimeout))
	})
	defer silenceTimer.Stop()
	lines := bufio.NewScanner(s.conn)
	lines.Buffer(nil, maxReportSize)
	var lastOutput string
	for lines.Scan() {
		report, ok := decodeReport(lines.Bytes())
		if !ok {
			lastOutput = cmp.Or(lines.Text(), lastOutput)
			continue
		}
		silenceTimer.Reset(silenceTimeout)
		if report.State.Version > 0 && s.Lifetime.Err() == nil {
			// The machine's clock may differ from ours.
			report.State.IdleSince = time.Now().Add(report.State.IdleSince.Sub(report.Now))
			onState(s, report.State)
		}
		s.deliver(report)
	}
	if lastOutput != "" {
		s.end(fmt.Errorf("%w after it said %.200q", ErrDisconnected, lastOutput))
	}
	s.Close()
}

// decodeReport returns false for a line that the host agent did not write, such as a login script's or a shell's.
func decodeReport(text []byte) (Report, bool) {
	var report Report
	err := json.Unmarshal(text, &report)
	return report, err == nil && !report.Now.IsZero()
}

// newCall returns the id for a request, and the channel that gets its reply.
func (s *Session) newCall() (uint64, <-chan Report) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastID++
	reply := make(chan Report, 1)
	s.replies[s.lastID] = reply
	return s.lastID, reply
}

// deliver passes a report to the call that it answers, if there is one.
func (s *Session) deliver(report Report) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if reply := s.replies[report.ID]; reply != nil {
		reply <- report
		delete(s.replies, report.ID)
	}
}

// Call makes one request, and waits for its reply. If ctx ends first, the request is still carried out.
func (s *Session) Call(ctx context.Context, request Request) (Report, error) {
	id, reply := s.newCall()
	request.ID = id

	s.writeMu.Lock()
	err := json.NewEncoder(s.conn).Encode(request)
	s.writeMu.Unlock()
	if err != nil {
		time.AfterFunc(time.Second, s.Close) // first let readLoop see its last output, which says more
	}
	select {
	case report := <-reply:
		return report, report.err()
	case <-s.Lifetime.Done():
		if len(reply) == 0 {
			return Report{}, context.Cause(s.Lifetime)
		}
		report := <-reply // a host agent that must exit first says why
		return report, report.err()
	case <-ctx.Done():
		return Report{}, context.Cause(ctx)
	}
}

// err returns why the request that the report answers has failed, or nil.
func (r Report) err() error {
	switch {
	case r.Refused:
		return ErrRefused
	case r.Error != "":
		return errors.New(r.Error)
	}
	return nil
}
