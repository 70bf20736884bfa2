// Package iolock has a mutex that may be held during I/O.
//
// Under testing/synctest, the clock stands still while a goroutine waits for a sync.Mutex. If its holder waits for a timer, the test hangs.
// A wait for this one lets the clock run.
package iolock

import "sync"

// Mutex is used as a sync.Mutex is. The zero value is unlocked.
type Mutex struct {
	once sync.Once
	// held has an element while the mutex is locked.
	held chan struct{}
}

// Lock waits until the mutex is free, and takes it.
func (m *Mutex) Lock() {
	m.once.Do(func() { m.held = make(chan struct{}, 1) })
	m.held <- struct{}{}
}

// Unlock frees the mutex.
func (m *Mutex) Unlock() { <-m.held }
