package manager

import (
	"log/slog"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/logonce"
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

	mu      sync.Mutex
	trouble error
	logged  logonce.Problem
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
	t.logged.Reminder = reminderInterval
	switch {
	case trouble != nil && t.logged.Occurred(""):
		report := t.log.Error
		if t.isWarning {
			report = t.log.Warn
		}
		report(t.message, "error", trouble)
	case trouble == nil && t.logged.Ended():
		t.log.Info(t.recoveryMessage)
	}
}
