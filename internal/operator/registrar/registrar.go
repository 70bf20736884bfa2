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

// Trust records the authorities for the owner's GitLab.
func (r *Registrar) Trust(ca string) {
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
func (r *Registrar) Ensure(ctx context.Context, entry string, options v1beta2.CreateOptions, suspect bool) error {
	held, found := r.Book.Current[entry]
	usable := found && held.URL == r.URL && held.Scope == scopeOf(options)
	var err error
	if usable && (suspect || held.Unsure) {
		usable, err = r.confirm(ctx, &held)
	}
	if usable && err == nil && !held.Expires.IsZero() && !r.Now().Before(held.RenewAt()) {
		usable, err = r.renew(ctx, &held)
	}
	if usable && err == nil && held.Hash != Hash(options) {
		usable, err = r.update(ctx, &held, options)
	}
	if usable || err != nil {
		return err
	}
	return r.create(ctx, entry, options)
}

// confirm reports whether the runner has a token that works, or could be given one.
func (r *Registrar) confirm(ctx context.Context, held *Registration) (bool, error) {
	if held.Token != "" {
		err := r.asRunner(*held, func(client *gitlab.Client, identity gitlab.Identity) error {
			_, err := client.Verify(ctx, identity)
			return err
		})
		if err == nil {
			held.Unsure = false
			return true, r.store(ctx, *held)
		}
		if !refused(err) {
			return true, fmt.Errorf("checking the token of runner %d: %w", held.ID, err)
		}
	}
	var fresh gitlab.Runner
	err := r.asUser(*held, func(user gitlab.Account) (err error) {
		fresh, err = user.ResetToken(ctx, held.ID)
		return err
	})
	switch {
	case refused(err):
		return false, nil
	case err != nil:
		return true, fmt.Errorf("resetting the token of runner %d: %w", held.ID, err)
	}
	return true, r.take(ctx, held, fresh)
}

// renew keeps the runner's id, and needs no access token.
func (r *Registrar) renew(ctx context.Context, held *Registration) (bool, error) {
	held.Unsure = true
	if err := r.store(ctx, *held); err != nil {
		return true, err
	}
	var fresh gitlab.Runner
	err := r.asRunner(*held, func(client *gitlab.Client, identity gitlab.Identity) (err error) {
		fresh, err = client.ResetToken(ctx, identity)
		return err
	})
	if gitlab.Forbidden(err) { // it has expired meanwhile
		return r.confirm(ctx, held)
	}
	if err != nil {
		return true, fmt.Errorf("renewing the token of runner %d: %w", held.ID, err)
	}
	return true, r.take(ctx, held, fresh)
}

// update reports whether the access token allows that.
func (r *Registrar) update(ctx context.Context, held *Registration, options v1beta2.CreateOptions) (bool, error) {
	err := r.asUser(*held, func(user gitlab.Account) error {
		return user.UpdateRunner(ctx, held.ID, settingsOf(options, r.signature(held.Mark)))
	})
	switch {
	case refused(err):
		return false, nil
	case err != nil:
		return true, fmt.Errorf("updating runner %d: %w", held.ID, err)
	}
	held.Hash = Hash(options)
	return true, r.store(ctx, *held)
}

// create retires the entry's runner only once it has another.
func (r *Registrar) create(ctx context.Context, entry string, options v1beta2.CreateOptions) error {
	attempt := Registration{Entry: entry, URL: r.URL, Scope: scopeOf(options), Mark: rand.Text(), Since: r.Now()}
	// Tries share one doubt, which only a search can then lift.
	earlier := slices.IndexFunc(r.Book.Doubts, func(d Registration) bool { return d.Entry == entry && d.URL == r.URL && d.Scope == attempt.Scope })
	doubts := slices.Clone(r.Book.Doubts)
	err := r.asUser(attempt, func(user gitlab.Account) error {
		if earlier >= 0 {
			attempt.Mark = doubts[earlier].Mark
			r.Book.Doubts[earlier].Since = attempt.Since
		} else {
			r.Book.Doubts = append(r.Book.Doubts, attempt)
		}
		if err := r.Save(ctx); err != nil {
			r.Book.Doubts = doubts
			return err
		}
		fresh, err := user.CreateRunner(ctx, gitlab.NewRunner{RunnerScope: attempt.Scope, RunnerSettings: settingsOf(options, r.signature(attempt.Mark))})
		if err == nil || !gitlab.MayHaveActed(err) {
			r.Book.Doubts = doubts
		}
		if err != nil {
			return errors.Join(err, r.Save(ctx))
		}
		r.Book.retire(entry, r.Now())
		attempt.ID = fresh.ID
		attempt.Hash = Hash(options)
		return r.take(ctx, &attempt, fresh)
	})
	if err != nil {
		return fmt.Errorf("creating the runner: %w", err)
	}
	return nil
}

func (r *Registrar) signature(mark string) string {
	return fmt.Sprintf("Managed by Berth's operator for %s. %s", r.Owner, mark)
}

func (r *Registrar) take(ctx context.Context, held *Registration, fresh gitlab.Runner) error {
	held.Token = fresh.Token
	held.Expires = fresh.TokenExpiresAt
	held.Since = r.Now()
	held.Unsure = false
	return r.store(ctx, *held)
}

func (r *Registrar) store(ctx context.Context, held Registration) error {
	r.Book.hold(held)
	return r.Save(ctx)
}

// refused is true if the token lacks the right, or the runner is gone.
func refused(err error) bool { return gitlab.Forbidden(err) || gitlab.NotFound(err) }

func (r *Registrar) asRunner(held Registration, call func(*gitlab.Client, gitlab.Identity) error) error {
	client, err := gitlab.NewClient(gitlab.Endpoint{URL: held.URL, CA: r.Book.CAs[held.URL], Proxy: gitlab.ProxyFromEnvironment()})
	if err != nil {
		return err
	}
	defer client.Close()
	return call(client, gitlab.Identity{Token: held.Token, SystemID: r.SystemID, Info: gitlab.NewInfo("kubernetes")})
}

func (r *Registrar) asUser(held Registration, call func(gitlab.Account) error) error {
	if held.URL != r.URL {
		return errors.New("there is no access token for " + gitlab.PublicURL(held.URL))
	}
	token, err := r.AccessToken(held.Entry)
	if err != nil {
		return err
	}
	return r.asRunner(held, func(client *gitlab.Client, _ gitlab.Identity) error { return call(client.As(token)) })
}
