package manager

import (
	"log/slog"
	"sync"
	"time"
)

// reminderInterval is how often an error that lasts is logged again.
const reminderInterval = 5 * time.Minute

// troubleLog logs a lasting error when it begins and when it ends, rather than on every try.
type troubleLog struct {
	log *slog.Logger
	// message is logged when the trouble begins, and recoveryMessage when it ends.
	message, recoveryMessage string
	// isWarning logs it as a warning rather than as an error.
	isWarning bool

	mu       sync.Mutex
	trouble  error
	loggedAt time.Time // zero while all is well
}

// cause returns the current error, or nil.
func (t *troubleLog) cause() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.trouble
}

// set records the result of a try. A nil error ends the trouble.
func (t *troubleLog) set(trouble error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.trouble = trouble
	switch {
	case trouble != nil && time.Since(t.loggedAt) > reminderInterval:
		report := t.log.Error
		if t.isWarning {
			report = t.log.Warn
		}
		report(t.message, "error", trouble)
		t.loggedAt = time.Now()
	case trouble == nil && !t.loggedAt.IsZero():
		t.log.Info(t.recoveryMessage)
		t.loggedAt = time.Time{}
	}
}
