package operator

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/berth-ci/berth/api/v1beta2"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/operator/desired"
	"github.com/berth-ci/berth/internal/operator/registrar"
)

// gitLabURL returns the owner's URL in normal form, so that adding a trailing slash does not replace a runner.
func (r *reconciliation) gitLabURL() string {
	if base, err := gitlab.BaseURL(r.owner.GitLab()); err == nil {
		return base
	}
	return r.owner.GitLab()
}

// registrar returns a Registrar that works on the owner's Secret.
func (r *reconciliation) registrar(ctx context.Context) *registrar.Registrar {
	return &registrar.Registrar{
		Registrations: &r.store.registrations,
		Save:          r.store.save,
		Owner:         r.owner.String(),
		SystemID:      r.owner.SystemID(),
		URL:           r.gitLabURL(),
		Now:           time.Now,
		AccessToken: func(name string) (string, error) {
			managed := slices.DeleteFunc(slices.Clone(r.owner.Entries), func(e v1beta2.NamedEntry) bool { return e.Authentication.AccessToken == nil })
			if len(managed) == 0 {
				return "", errors.New("the spec has no access_token")
			}
			own := slices.IndexFunc(managed, func(e v1beta2.NamedEntry) bool { return e.Name == name })
			return r.credential(ctx, managed[max(own, 0)].Authentication.AccessToken)
		},
	}
}

// obtainTokens returns each entry's runner token, and creates or renews runners as needed.
// An entry that fails keeps the token that it has, if any, and does not block the others.
func (r *reconciliation) obtainTokens(ctx context.Context, ca string) (map[string]string, error) {
	reg := r.registrar(ctx)
	tokens := map[string]string{}
	var managed, given []string
	for _, entry := range r.owner.Entries {
		var (
			token string
			err   error
			// An error is only a warning while a managed entry still has a token.
			problems = &r.errs
		)
		if options := entry.Authentication.CreateOptions; options != nil {
			reg.SetCA(ca)
			err = reg.Ensure(ctx, entry.Name, *options, !r.resource.status().Ready)
			current := r.store.registrations.Current[entry.Name]
			if current.URL == reg.URL && current.Token != "" { // its manager says whether it still works
				token = current.Token
				problems = &r.warnings
			}
			managed = append(managed, entry.Name)
			if err == nil && !current.Expires.IsZero() {
				r.requeueWithin(time.Until(current.RenewAt()))
			}
		} else {
			if token, err = r.credential(ctx, entry.Authentication.Token); err != nil {
				token = r.store.token(entry.Name)
			}
			given = append(given, token)
		}
		if isConflict(err) {
			return nil, err
		}
		if err != nil {
			*problems = append(*problems, desired.Problemf(v1beta2.ReasonAuth, "%s%v", r.owner.MessagePrefix(entry.Name), err))
			r.requeueWithin(requeueUnhealthy)
		}
		if token != "" {
			tokens[entry.Name] = token
		}
	}
	reg.RetireOthers(managed, given)
	return tokens, nil
}
