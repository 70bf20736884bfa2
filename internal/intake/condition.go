package intake

import (
	"log/slog"
	"sync"
	"time"
)

// reminderInterval is how often a trouble that lasts is logged again.
const reminderInterval = 5 * time.Minute

// condition logs a trouble when it begins and when it ends, rather than on every try.
type condition struct {
	log          *slog.Logger
	began, ended string
	// isWarning logs it as a warning rather than as an error.
	isWarning bool

	mu       sync.Mutex
	trouble  error
	loggedAt time.Time // zero while all is well
}

func (c *condition) cause() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.trouble
}

func (c *condition) set(trouble error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.trouble = trouble
	switch {
	case trouble != nil && time.Since(c.loggedAt) > reminderInterval:
		report := c.log.Error
		if c.isWarning {
			report = c.log.Warn
		}
		report(c.began, "error", trouble)
		c.loggedAt = time.Now()
	case trouble == nil && !c.loggedAt.IsZero():
		c.log.Info(c.ended)
		c.loggedAt = time.Time{}
	}
}
