package bucket

import (
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go"
)

const (
	minSession = 15 * time.Minute
	maxSession = 12 * time.Hour
	// safeSession is the duration that every role allows, even one that is assumed from another.
	safeSession = time.Hour
	// sessionMargin is asked for beyond a job's end, so that later jobs can use the same keys.
	sessionMargin = time.Hour
	// limitTTL is how long a role's maximum is remembered. After that it is probed again, in case it was raised.
	limitTTL = 15 * time.Minute
)

// sessionLimit finds a role's maximum session duration. STS refuses a longer session, and does not say what it would grant.
type sessionLimit struct {
	mu      sync.Mutex
	longest time.Duration
	learned time.Time
}

// request asks for a session that lasts until then. If STS refuses, it tries shorter ones, in whole hours.
func (l *sessionLimit) request(until time.Time, ask func(length time.Duration) (aws.Credentials, error)) (aws.Credentials, error) {
	length := min(max(time.Until(until)+time.Minute, minSession), l.current())
	wasTooLong := false
	for {
		keys, err := ask(length)
		if err == nil && wasTooLong {
			l.remember(length)
		}
		refusal, refused := errors.AsType[smithy.APIError](err)
		if !refused || length <= safeSession {
			return keys, err
		}
		wasTooLong = strings.Contains(refusal.ErrorMessage(), "DurationSeconds")
		if wasTooLong {
			length = (length - 1).Truncate(time.Hour)
		} else { // servers other than Amazon's have other words for it
			length = safeSession
		}
	}
}

func (l *sessionLimit) current() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.learned) > limitTTL {
		return maxSession
	}
	return l.longest
}

func (l *sessionLimit) remember(longest time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.longest = longest
	l.learned = time.Now()
}
