package registrar

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
)

const (
	// createSettleTime is how long after its request a creation may still take effect.
	createSettleTime = 2 * time.Minute
	// leftoverRetention is how long a runner that cannot be deleted is still retried and reported.
	leftoverRetention = 30 * 24 * time.Hour
)

// Leftover is a runner that may still be in GitLab, though it should not.
type Leftover struct {
	Message string
	// Since is when it should have been deleted. Transient is true if a later try may succeed.
	Since     time.Time
	Transient bool
}

// RetireOthers retires the runners of all entries but those. A runner whose token is now given in the spec
// is forgotten rather than deleted, since the user has taken it over.
func (r *Registrar) RetireOthers(entries, givenTokens []string) {
	for _, entry := range slices.Sorted(maps.Keys(r.Registrations.Current)) {
		if !slices.Contains(entries, entry) {
			r.Registrations.retire(entry, r.Now())
		}
	}
	r.Registrations.Retired = slices.DeleteFunc(r.Registrations.Retired, func(old Registration) bool { return old.Token != "" && slices.Contains(givenTokens, old.Token) })
}

// DeleteRetired deletes the runners that no entry has any more. The caller saves the registrations.
func (r *Registrar) DeleteRetired(ctx context.Context) (left []Leftover) {
	var remaining []Registration
	for _, old := range r.Registrations.Retired {
		err := r.delete(ctx, old)
		if err == nil {
			continue
		}
		left = append(left, leftover(old, err, fmt.Sprintf("runner %d could not be deleted", old.ID)))
		if r.Now().Sub(old.Since) <= leftoverRetention {
			remaining = append(remaining, old)
		}
	}
	r.Registrations.Retired = remaining
	return left
}

// ResolvePendingCreates deletes the runners whose creation was never recorded. The caller saves the registrations.
func (r *Registrar) ResolvePendingCreates(ctx context.Context) (left []Leftover) {
	var remaining []Registration
	for _, pending := range r.Registrations.PendingCreates {
		age := r.Now().Sub(pending.Since)
		err := r.deleteUnrecorded(ctx, pending)
		if err != nil {
			left = append(left, leftover(pending, err, "a creation was cut short, and may have left an unused runner whose maintenance note ends in "+pending.Marker))
		}
		resolved := err == nil && age > createSettleTime
		if !resolved && age <= leftoverRetention {
			remaining = append(remaining, pending)
		}
	}
	r.Registrations.PendingCreates = remaining
	return left
}

// deleteUnrecorded deletes the unused runners that carry a create request's mark, except the entry's current one.
func (r *Registrar) deleteUnrecorded(ctx context.Context, pending Registration) error {
	return r.asUser(pending, func(user gitlab.Account) error {
		found, err := user.FindUnused(ctx, pending.Scope, pending.Marker)
		if err != nil {
			return err
		}
		for _, id := range found {
			if id == r.Registrations.Current[pending.Entry].ID {
				continue
			}
			if err := user.DeleteRunner(ctx, id); err != nil {
				return err
			}
		}
		return nil
	})
}

// delete deletes a runner with its own token, or else with the access token.
func (r *Registrar) delete(ctx context.Context, old Registration) error {
	if old.Token != "" {
		err := r.asRunner(old, func(client *gitlab.Client, identity gitlab.Identity) error { return client.DeleteRunner(ctx, identity) })
		if !refused(err) {
			return err
		}
	}
	err := r.asUser(old, func(user gitlab.Account) error { return user.DeleteRunner(ctx, old.ID) })
	// A token that was valid, and is now refused, most likely belongs to a runner that somebody has already deleted.
	if gitlab.NotFound(err) || !old.TokenUnconfirmed && !isTransient(err) {
		return nil
	}
	return err
}

// isTransient reports whether a retry may succeed. It is false for GitLab's own refusal, and for a missing access token.
func isTransient(err error) bool { return gitlab.Transient(err) || gitlab.Intercepted(err) }

func leftover(of Registration, err error, what string) Leftover {
	advice := ""
	switch {
	case gitlab.Transient(err):
	case gitlab.Intercepted(err):
		advice = "; check the access token, and any proxy in front of GitLab"
	default:
		advice = "; delete it in GitLab, or give the access token the scope api"
	}
	return Leftover{Message: fmt.Sprintf("%s (%v)%s", what, err, advice), Since: of.Since, Transient: isTransient(err)}
}
