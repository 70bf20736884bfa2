package joblog

import (
	"fmt"
	"sync"
)

// Held takes the messages of work that runs ahead of its place in the log. It keeps them until Release, and then passes them on as they come.
// It is safe for concurrent use.
type Held struct {
	log *Log

	mu       sync.Mutex
	released bool
	messages []heldMessage
}

type heldMessage struct {
	style style
	text  string
}

// Messages is where the runner's own messages go: a *Log or a *Held.
type Messages interface {
	Printf(format string, args ...any)
	Successf(format string, args ...any)
	Warnf(format string, args ...any)
	Errorf(format string, args ...any)
}

// Hold returns a Held for this log.
func (l *Log) Hold() *Held { return &Held{log: l} }

// Release writes the messages so far.
func (h *Held) Release() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, message := range h.messages {
		h.log.writeMessage("", message.style, message.text)
	}
	h.messages = nil
	h.released = true
}

// Printf is as for a Log.
func (h *Held) Printf(format string, args ...any) { h.add(plainStyle, fmt.Sprintf(format, args...)) }

// Successf is as for a Log.
func (h *Held) Successf(format string, args ...any) {
	h.add(successStyle, fmt.Sprintf(format, args...))
}

// Warnf is as for a Log.
func (h *Held) Warnf(format string, args ...any) { h.add(warningStyle, fmt.Sprintf(format, args...)) }

// Errorf is as for a Log.
func (h *Held) Errorf(format string, args ...any) { h.add(errorStyle, fmt.Sprintf(format, args...)) }

func (h *Held) add(s style, text string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.released {
		h.log.writeMessage("", s, text)
		return
	}
	h.messages = append(h.messages, heldMessage{s, text})
}
