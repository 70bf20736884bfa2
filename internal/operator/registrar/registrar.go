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

// Registrar works on one owner's book.
type Registrar struct {
	Book *Book
	// Save stores the book, if it has changed.
	Save func(context.Context) error
	// Owner is named in each runner's maintenance note.
	Owner    string
	SystemID string
	// URL is the GitLab that the owner names now. Access tokens go to no other.
	URL string
	// AccessToken returns an entry's, or for an entry that has gone, another's.
	AccessToken func(entry string) (string, error)
	Now         func() time.Time
}

// SetCA records the authorities for the owner's GitLab.
func (r *Registrar) SetCA(ca string) {
	if r.Book.CAs == nil {
		r.Book.CAs = map[string]string{}
	}
	r.Book.CAs[r.URL] = ca
	if ca == "" {
		delete(r.Book.CAs, r.URL)
	}
}

// Ensure leaves the entry with a runner that has those options, and a token that is not about to expire.
// It asks GitLab whether the token works only if there is cause to suspect it.
func (r *Registrar) Ensure(ctx context.Context, entry string, options v1beta2.CreateOptions, verify bool) error {
	current, found := r.Book.Current[entry]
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

// verifyToken reports whether the runner has a token that works, or could be given one.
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

// renew keeps the runner's id, and needs no access token.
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

// update reports whether the access token allows that.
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

// create retires the entry's runner only once it has another.
func (r *Registrar) create(ctx context.Context, entry string, options v1beta2.CreateOptions) error {
	attempt := Registration{Entry: entry, URL: r.URL, Scope: scopeOf(options), Marker: rand.Text(), Since: r.Now()}
	// Tries share one doubt, which only a search can then lift.
	earlier := slices.IndexFunc(r.Book.PendingCreates, func(d Registration) bool { return d.Entry == entry && d.URL == r.URL && d.Scope == attempt.Scope })
	pendingBefore := slices.Clone(r.Book.PendingCreates)
	err := r.asUser(attempt, func(user gitlab.Account) error {
		if earlier >= 0 {
			attempt.Marker = pendingBefore[earlier].Marker
			r.Book.PendingCreates[earlier].Since = attempt.Since
		} else {
			r.Book.PendingCreates = append(r.Book.PendingCreates, attempt)
		}
		if err := r.Save(ctx); err != nil {
			r.Book.PendingCreates = pendingBefore
			return err
		}
		fresh, err := user.CreateRunner(ctx, gitlab.NewRunner{RunnerScope: attempt.Scope, RunnerSettings: settingsOf(options, r.ownerNote(attempt.Marker))})
		if err == nil || !gitlab.MayHaveActed(err) {
			r.Book.PendingCreates = pendingBefore
		}
		if err != nil {
			return errors.Join(err, r.Save(ctx))
		}
		r.Book.retire(entry, r.Now())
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

func (r *Registrar) storeToken(ctx context.Context, current *Registration, fresh gitlab.Runner) error {
	current.Token = fresh.Token
	current.Expires = fresh.TokenExpiresAt
	current.Since = r.Now()
	current.TokenUnconfirmed = false
	return r.store(ctx, *current)
}

func (r *Registrar) store(ctx context.Context, current Registration) error {
	r.Book.setCurrent(current)
	return r.Save(ctx)
}

// refused is true if the token lacks the right, or the runner is gone.
func refused(err error) bool { return gitlab.Forbidden(err) || gitlab.NotFound(err) }

func (r *Registrar) asRunner(current Registration, call func(*gitlab.Client, gitlab.Identity) error) error {
	client, err := gitlab.NewClient(gitlab.Endpoint{URL: current.URL, CA: r.Book.CAs[current.URL], Proxy: gitlab.ProxyFromEnvironment()})
	if err != nil {
		return err
	}
	defer client.Close()
	return call(client, gitlab.Identity{Token: current.Token, SystemID: r.SystemID, Info: gitlab.NewInfo("kubernetes")})
}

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
