package simulation

import (
	"log/slog"
	"strings"
	"sync"
)

// eventLog has the lines of all managers, and of the simulation itself. It is safe for concurrent use.
type eventLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *eventLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *eventLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// of returns the logger for one source of lines.
func (l *eventLog) of(source string) *slog.Logger {
	return slog.New(slog.NewTextHandler(l, nil)).With("by", source)
}
