package registrar

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/berth-ci/berth/api/v1beta2"
	"github.com/berth-ci/berth/internal/gitlab"
)

// Registrar manages the runners of one Runner or MultiRunner, and records them in its Registrations.
type Registrar struct {
	Registrations *Registrations
	// Save stores the registrations, if they have changed.
	Save func(context.Context) error
	// Owner is named in each runner's maintenance note.
	Owner    string
	SystemID string
	// URL is the GitLab that the owner names now. Access tokens go to no other.
	URL string
	// AccessToken returns an entry's access token. For an entry that was removed, it returns another entry's.
	AccessToken func(entry string) (string, error)
	Now         func() time.Time
}

// SetCA records the authorities for the owner's GitLab.
func (r *Registrar) SetCA(ca string) {
	if r.Registrations.CAs == nil {
		r.Registrations.CAs = map[string]string{}
	}
	r.Registrations.CAs[r.URL] = ca
	if ca == "" {
		delete(r.Registrations.CAs, r.URL)
	}
}

// Ensure leaves the entry with a runner that has those options, and a token that is not about to expire.
// It asks GitLab whether the token works only if verify is set, or the token is unconfirmed.
func (r *Registrar) Ensure(ctx context.Context, entry string, options v1beta2.CreateOptions, verify bool) error {
	current, found := r.Registrations.Current[entry]
	usable := found && current.URL == r.URL && current.Scope == scopeOf(options)
	var err error
	if usable && (verify || current.TokenUnconfirmed) {
		usable, err = r.verifyToken(ctx, &current)
	}
	if usable && err == nil && !current.Expires.IsZero() && !r.Now().Before(current.RenewAt()) {
		usable, err = r.renew(ctx, &current)
	}
	if usable && err == nil && current.Hash != Hash(options) {
		usable, err = r.update(ctx, &current, options)
	}
	if usable || err != nil {
		return err
	}
	return r.create(ctx, entry, options)
}

// verifyToken checks the runner's token, and resets one that GitLab rejects. It reports whether the runner can still be used.
func (r *Registrar) verifyToken(ctx context.Context, current *Registration) (bool, error) {
	if current.Token != "" {
		err := r.asRunner(*current, func(client *gitlab.Client, identity gitlab.Identity) error {
			_, err := client.Verify(ctx, identity)
			return err
		})
		if err == nil {
			current.TokenUnconfirmed = false
			return true, r.store(ctx, *current)
		}
		if !refused(err) {
			return true, fmt.Errorf("checking the token of runner %d: %w", current.ID, err)
		}
	}
	var fresh gitlab.Runner
	err := r.asUser(*current, func(user gitlab.Account) (err error) {
		fresh, err = user.ResetToken(ctx, current.ID)
		return err
	})
	switch {
	case refused(err):
		return false, nil
	case err != nil:
		return true, fmt.Errorf("resetting the token of runner %d: %w", current.ID, err)
	}
	return true, r.storeToken(ctx, current, fresh)
}

// renew replaces a token that is about to expire, and reports whether the runner can still be used.
// It keeps the runner's id, and needs no access token.
func (r *Registrar) renew(ctx context.Context, current *Registration) (bool, error) {
	current.TokenUnconfirmed = true
	if err := r.store(ctx, *current); err != nil {
		return true, err
	}
	var fresh gitlab.Runner
	err := r.asRunner(*current, func(client *gitlab.Client, identity gitlab.Identity) (err error) {
		fresh, err = client.ResetToken(ctx, identity)
		return err
	})
	if gitlab.Forbidden(err) { // it has expired meanwhile
		return r.verifyToken(ctx, current)
	}
	if err != nil {
		return true, fmt.Errorf("renewing the token of runner %d: %w", current.ID, err)
	}
	return true, r.storeToken(ctx, current, fresh)
}

// update changes the runner's options in GitLab. It returns false if the access token does not allow that.
func (r *Registrar) update(ctx context.Context, current *Registration, options v1beta2.CreateOptions) (bool, error) {
	err := r.asUser(*current, func(user gitlab.Account) error {
		return user.UpdateRunner(ctx, current.ID, settingsOf(options, r.ownerNote(current.Marker)))
	})
	switch {
	case refused(err):
		return false, nil
	case err != nil:
		return true, fmt.Errorf("updating runner %d: %w", current.ID, err)
	}
	current.Hash = Hash(options)
	return true, r.store(ctx, *current)
}

// create creates a runner for the entry. The previous one is retired only once the new one exists.
func (r *Registrar) create(ctx context.Context, entry string, options v1beta2.CreateOptions) error {
	attempt := Registration{Entry: entry, URL: r.URL, Scope: scopeOf(options), Marker: rand.Text(), Since: r.Now()}
	// Retries share one pending record and its marker. After a lost answer, only ResolvePendingCreates can remove it.
	earlier := slices.IndexFunc(r.Registrations.PendingCreates, func(pending Registration) bool {
		return pending.Entry == entry && pending.URL == r.URL && pending.Scope == attempt.Scope
	})
	pendingBefore := slices.Clone(r.Registrations.PendingCreates)
	err := r.asUser(attempt, func(user gitlab.Account) error {
		if earlier >= 0 {
			attempt.Marker = pendingBefore[earlier].Marker
			r.Registrations.PendingCreates[earlier].Since = attempt.Since
		} else {
			r.Registrations.PendingCreates = append(r.Registrations.PendingCreates, attempt)
		}
		if err := r.Save(ctx); err != nil {
			r.Registrations.PendingCreates = pendingBefore
			return err
		}
		fresh, err := user.CreateRunner(ctx, gitlab.NewRunner{RunnerScope: attempt.Scope, RunnerSettings: settingsOf(options, r.ownerNote(attempt.Marker))})
		if err == nil || !gitlab.MayHaveActed(err) {
			r.Registrations.PendingCreates = pendingBefore
		}
		if err != nil {
			return errors.Join(err, r.Save(ctx))
		}
		r.Registrations.retire(entry, r.Now())
		attempt.ID = fresh.ID
		attempt.Hash = Hash(options)
		return r.storeToken(ctx, &attempt, fresh)
	})
	if err != nil {
		return fmt.Errorf("creating the runner: %w", err)
	}
	return nil
}

func (r *Registrar) ownerNote(marker string) string {
	return fmt.Sprintf("Managed by Berth's operator for %s. %s", r.Owner, marker)
}

// storeToken saves a token that GitLab has just issued.
func (r *Registrar) storeToken(ctx context.Context, current *Registration, fresh gitlab.Runner) error {
	current.Token = fresh.Token
	current.Expires = fresh.TokenExpiresAt
	current.Since = r.Now()
	current.TokenUnconfirmed = false
	return r.store(ctx, *current)
}

func (r *Registrar) store(ctx context.Context, current Registration) error {
	r.Registrations.setCurrent(current)
	return r.Save(ctx)
}

// refused reports whether the token lacks the right, or the runner is gone.
func refused(err error) bool { return gitlab.Forbidden(err) || gitlab.NotFound(err) }

// asRunner calls GitLab with the runner's own token.
func (r *Registrar) asRunner(current Registration, call func(*gitlab.Client, gitlab.Identity) error) error {
	client, err := gitlab.NewClient(gitlab.Endpoint{URL: current.URL, CA: r.Registrations.CAs[current.URL], Proxy: gitlab.ProxyFromEnvironment()})
	if err != nil {
		return err
	}
	defer client.Close()
	return call(client, gitlab.Identity{Token: current.Token, SystemID: r.SystemID, Info: gitlab.NewInfo("kubernetes", true)})
}

// asUser calls GitLab with the entry's access token, which is sent only to the owner's current URL.
func (r *Registrar) asUser(current Registration, call func(gitlab.Account) error) error {
	if current.URL != r.URL {
		return errors.New("there is no access token for " + gitlab.PublicURL(current.URL))
	}
	token, err := r.AccessToken(current.Entry)
	if err != nil {
		return err
	}
	return r.asRunner(current, func(client *gitlab.Client, _ gitlab.Identity) error { return call(client.As(token)) })
}
