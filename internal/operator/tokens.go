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

// gitLabURL is the owner's, in its one spelling, so that a trailing slash does not replace a runner.
func (p *reconciliation) gitLabURL() string {
	if base, err := gitlab.BaseURL(p.owner.GitLab()); err == nil {
		return base
	}
	return p.owner.GitLab()
}

func (p *reconciliation) registrar(ctx context.Context) *registrar.Registrar {
	return &registrar.Registrar{
		Book:     &p.store.registrations,
		Save:     p.store.save,
		Owner:    p.owner.String(),
		SystemID: p.owner.SystemID(),
		URL:      p.gitLabURL(),
		Now:      time.Now,
		AccessToken: func(name string) (string, error) {
			managed := slices.DeleteFunc(slices.Clone(p.owner.Entries), func(e v1beta2.NamedEntry) bool { return e.Authentication.AccessToken == nil })
			if len(managed) == 0 {
				return "", errors.New("the spec has no access_token")
			}
			own := slices.IndexFunc(managed, func(e v1beta2.NamedEntry) bool { return e.Name == name })
			return p.credential(ctx, managed[max(own, 0)].Authentication.AccessToken)
		},
	}
}

// obtainTokens returns them by entry. An entry in trouble keeps the token that it has, if any, and holds up no other.
func (p *reconciliation) obtainTokens(ctx context.Context, ca string) (map[string]string, error) {
	reg := p.registrar(ctx)
	tokens := map[string]string{}
	var managed, given []string
	for _, entry := range p.owner.Entries {
		var (
			token string
			err   error
			// An error is only a warning while a managed entry still has a token.
			problems = &p.errs
		)
		if options := entry.Authentication.CreateOptions; options != nil {
			reg.SetCA(ca)
			err = reg.Ensure(ctx, entry.Name, *options, !p.resource.status().Ready)
			current := p.store.registrations.Current[entry.Name]
			if current.URL == reg.URL && current.Token != "" { // its manager says whether it still works
				token = current.Token
				problems = &p.warnings
			}
			managed = append(managed, entry.Name)
			if err == nil && !current.Expires.IsZero() {
				p.requeueWithin(time.Until(current.RenewAt()))
			}
		} else {
			if token, err = p.credential(ctx, entry.Authentication.Token); err != nil {
				token = p.store.token(entry.Name)
			}
			given = append(given, token)
		}
		if isConflict(err) {
			return nil, err
		}
		if err != nil {
			*problems = append(*problems, desired.Problemf(v1beta2.ReasonAuth, "%s%v", p.owner.MessagePrefix(entry.Name), err))
			p.requeueWithin(requeueUnhealthy)
		}
		if token != "" {
			tokens[entry.Name] = token
		}
	}
	reg.RetireOthers(managed, given)
	return tokens, nil
}
