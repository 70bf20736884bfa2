package keeper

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
	// ErrRefused means that the ledger does not allow the request.
	ErrRefused = errors.New("the machine's ledger refuses")
	// ErrHungUp means that the request may or may not have been carried out.
	ErrHungUp = errors.New("the connection to the machine was lost")
)

const maxReport = 64 << 20

// Session is a manager's side of one connection to its keeper. It is safe for concurrent use.
type Session struct {
	line io.ReadWriteCloser
	// Ended has the reason as its cause.
	Ended context.Context
	end   context.CancelCauseFunc

	sending sync.Mutex
	mu      sync.Mutex
	lastID  uint64
	replies map[uint64]chan Report
}

// Open greets a keeper. It calls heard with each state, in order, and before the request that led to it returns.
// ErrRefused means that the machine is another runner's.
func Open(ctx context.Context, line io.ReadWriteCloser, hello Hello, heard func(*Session, State)) (*Session, State, error) {
	s := &Session{line: line, replies: map[uint64]chan Report{}}
	s.Ended, s.end = context.WithCancelCause(context.Background())
	context.AfterFunc(s.Ended, func() { _ = line.Close() })
	go s.listen(heard)
	first, err := s.Call(ctx, Request{Op: Greet, Hello: hello})
	if err != nil {
		s.Close()
		return nil, State{}, err
	}
	go s.heartbeatLoop()
	return s, first.State, nil
}

// Close ends the keeper, and so this manager's reservations.
func (s *Session) Close() { s.end(ErrHungUp) }

// heartbeatLoop pings the host agent until the session ends.
func (s *Session) heartbeatLoop() {
	for backoff.Sleep(s.Ended, Heartbeat) {
		_, _ = s.Call(s.Ended, Request{Op: Ping}) // a missing reply ends the session by its timeout
	}
}

func (s *Session) listen(heard func(*Session, State)) {
	quiet := time.AfterFunc(silence, func() {
		s.end(fmt.Errorf("%w: it was silent for %s", ErrHungUp, silence))
	})
	defer quiet.Stop()
	lines := bufio.NewScanner(s.line)
	lines.Buffer(nil, maxReport)
	var lastWords string
	for lines.Scan() {
		report, ok := decodeReport(lines.Bytes())
		if !ok {
			lastWords = cmp.Or(lines.Text(), lastWords)
			continue
		}
		quiet.Reset(silence)
		if report.State.Version > 0 && s.Ended.Err() == nil {
			// The machine's clock may differ from ours.
			report.State.IdleSince = time.Now().Add(report.State.IdleSince.Sub(report.Now))
			heard(s, report.State)
		}
		s.deliver(report)
	}
	if lastWords != "" {
		s.end(fmt.Errorf("%w after it said %.200q", ErrHungUp, lastWords))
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

// Call makes one request. If ctx ends first, it is still carried out.
func (s *Session) Call(ctx context.Context, request Request) (Report, error) {
	id, reply := s.newCall()
	request.ID = id

	s.sending.Lock()
	err := json.NewEncoder(s.line).Encode(request)
	s.sending.Unlock()
	if err != nil {
		time.AfterFunc(time.Second, s.Close) // after its last words, which say more
	}
	select {
	case report := <-reply:
		if report.Refused {
			return report, ErrRefused
		}
		if report.Error != "" {
			return report, errors.New(report.Error)
		}
		return report, nil
	case <-s.Ended.Done():
		return Report{}, context.Cause(s.Ended)
	case <-ctx.Done():
		return Report{}, context.Cause(ctx)
	}
}
