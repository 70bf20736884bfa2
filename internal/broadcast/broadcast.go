// Package broadcast wakes all that wait for a change. Unlike with a sync.Cond, they can wait in a select.
package broadcast

import "sync"

// Signal announces changes to some state. Its zero value is ready, and it is safe for concurrent use.
type Signal struct {
	mu sync.Mutex
	// next is nil while nobody waits.
	next chan struct{}
}

// Next returns a channel that the next Notify closes.
// To miss no change, call it before reading the state, or under the same lock.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

// Notify wakes all that have called Next since the last Notify.
func (s *Signal) Notify() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}
