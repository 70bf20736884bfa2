package google

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/berth-ci/berth/internal/backoff"
)

// maxWaitFailures is how often in a row asking for an operation's result may fail.
const maxWaitFailures = 3

// operation is the response to a change. A change is accepted first and checked later, so most failures show only once it is done.
type operation struct {
	Name, Status string
	Error        errorList
}

func (o operation) done() bool { return o.Status == "DONE" || o.Error.first() != nil }

// change asks for a change to the resource at path, and waits for its result.
func (g *Group) change(ctx context.Context, path string, body any) error {
	result, err := call[operation](ctx, g.api, http.MethodPost, path, body)
	if err != nil {
		return err
	}
	result, err = g.api.wait(ctx, locationOf(path), result)
	if statusOf(err) == http.StatusForbidden { // the change itself was accepted, so such a role still works
		g.warnOnce.Do(func() {
			g.log.Warn("Changes to the group may fail unseen: grant compute.zoneOperations.get and compute.regionOperations.get", "error", err)
		})
		return nil
	}
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", result.Name, err)
	}
	return result.Error.first()
}

// locationOf returns the "zones/name" or "regions/name" that a path starts with.
func locationOf(path string) string { return strings.Join(strings.SplitN(path, "/", 3)[:2], "/") }

// wait returns the operation once it is done. Each call lasts up to two minutes, but may return at once.
func (a api) wait(ctx context.Context, location string, current operation) (operation, error) {
	path := location + "/operations/" + url.PathEscape(current.Name) + "/wait"
	var pace backoff.Backoff
	failed := 0
	for !current.done() {
		next, err := call[operation](ctx, a, http.MethodPost, path, nil)
		if err == nil {
			current = next
			failed = 0
		} else {
			failed++
			if failed == maxWaitFailures || !isTransient(err) {
				return current, err
			}
		}
		if current.done() {
			break
		}
		if !backoff.Sleep(ctx, pace.Next(nil)) {
			return current, ctx.Err()
		}
	}
	return current, nil
}

// isTransient reports whether a call that failed is worth repeating.
func isTransient(err error) bool {
	status := statusOf(err)
	return status == 0 || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
}

// statusOf returns the HTTP status of a statusError, and 0 for any other error.
func statusOf(err error) int {
	if statusErr, ok := errors.AsType[*statusError](err); ok {
		return statusErr.code
	}
	return 0
}
