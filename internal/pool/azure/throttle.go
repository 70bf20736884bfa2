package azure

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/berth-ci/berth/internal/backoff"
)

// defaultRetryAfter is for a 429 that names no time. Azure refills its limits each minute.
const defaultRetryAfter = time.Minute

// throttledError is a request that Azure does not take before a time.
type throttledError struct {
	until time.Time
	cause error
}

func (e *throttledError) Error() string {
	return fmt.Sprintf("throttled until %s: %v", e.until.UTC().Format(time.TimeOnly+" MST"), e.cause)
}

// throttle is a policy that sends no request again before its Retry-After, whichever goroutine makes it.
// Azure limits each kind of request by itself, so the others go on.
type throttle struct {
	mu sync.Mutex
	// byRequest is by method and path.
	byRequest map[string]*throttledError
}

func newThrottle() *throttle { return &throttle{byRequest: map[string]*throttledError{}} }

// Do implements policy.Policy.
func (t *throttle) Do(request *policy.Request) (*http.Response, error) {
	key := request.Raw().Method + " " + request.Raw().URL.Path
	if throttled := t.current(key); throttled != nil {
		return nil, throttled
	}
	response, err := request.Next()
	if err != nil || response.StatusCode != http.StatusTooManyRequests {
		return response, err
	}
	wait := defaultRetryAfter
	if asked, ok := backoff.ParseRetryAfter(response.Header.Get("Retry-After"), time.Now()); ok {
		wait = max(asked, time.Second)
	}
	throttled := &throttledError{until: time.Now().Add(wait), cause: errorOf(response)}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.byRequest[key] = throttled
	return nil, throttled
}

// current returns nil if the request may be sent.
func (t *throttle) current(key string) *throttledError {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(t.byRequest, func(_ string, throttled *throttledError) bool { return !now.Before(throttled.until) })
	return t.byRequest[key]
}

// retryThrottled repeats a step for as long as Azure throttles it, or until ctx ends.
// It repeats the whole step, since what that has read is out of date after the wait.
func retryThrottled(ctx context.Context, step func() error) error {
	for {
		err := step()
		throttled, isThrottled := errors.AsType[*throttledError](err)
		if !isThrottled || !backoff.Sleep(ctx, time.Until(throttled.until)) {
			return err
		}
	}
}
