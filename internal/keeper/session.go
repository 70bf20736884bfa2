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
	go func() {
		for backoff.Sleep(s.Ended, Heartbeat) {
			_, _ = s.Call(s.Ended, Request{Op: Ping}) // listen notices the silence
		}
	}()
	return s, first.State, nil
}

// Close ends the keeper, and so this manager's reservations.
func (s *Session) Close() { s.end(ErrHungUp) }

func (s *Session) listen(heard func(*Session, State)) {
	quiet := time.AfterFunc(silence, func() { s.end(fmt.Errorf("%w: it was silent for %s", ErrHungUp, silence)) })
	defer quiet.Stop()
	lines, lastWords := bufio.NewScanner(s.line), ""
	lines.Buffer(nil, maxReport)
	for lines.Scan() {
		var report Report
		if json.Unmarshal(lines.Bytes(), &report) != nil || report.Now.IsZero() {
			lastWords = cmp.Or(lines.Text(), lastWords)
			continue
		}
		if quiet.Reset(silence); report.State.Version > 0 && s.Ended.Err() == nil {
			report.State.IdleSince = time.Now().Add(report.State.IdleSince.Sub(report.Now)) // by our clock
			heard(s, report.State)
		}
		s.mu.Lock()
		if reply := s.replies[report.ID]; reply != nil {
			reply <- report
			delete(s.replies, report.ID)
		}
		s.mu.Unlock()
	}
	if lastWords != "" {
		s.end(fmt.Errorf("%w after it said %.200q", ErrHungUp, lastWords))
	}
	s.Close()
}

// Call makes one request. If ctx ends first, it is still carried out.
func (s *Session) Call(ctx context.Context, request Request) (Report, error) {
	reply := make(chan Report, 1)
	s.mu.Lock()
	s.lastID++
	request.ID, s.replies[s.lastID] = s.lastID, reply
	s.mu.Unlock()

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
