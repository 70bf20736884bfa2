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

// gitLab is the owner's, in its one spelling, so that a trailing slash does not replace a runner.
func (p *pass) gitLab() string {
	if base, err := gitlab.BaseURL(p.owner.GitLab()); err == nil {
		return base
	}
	return p.owner.GitLab()
}

func (p *pass) registrar(ctx context.Context) *registrar.Registrar {
	return &registrar.Registrar{
		Book:     &p.store.book,
		Save:     p.store.save,
		Owner:    p.owner.String(),
		SystemID: p.owner.SystemID(),
		URL:      p.gitLab(),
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
func (p *pass) obtainTokens(ctx context.Context, ca string) (map[string]string, error) {
	books := p.registrar(ctx)
	tokens := map[string]string{}
	var managed, given []string
	for _, entry := range p.owner.Entries {
		var (
			token string
			err   error
			// An error is only a warning while a managed entry still has a token.
			problems = &p.faults
		)
		if options := entry.Authentication.CreateOptions; options != nil {
			books.Trust(ca)
			err = books.Ensure(ctx, entry.Name, *options, !p.subject.status().Ready)
			held := p.store.book.Current[entry.Name]
			if held.URL == books.URL && held.Token != "" { // its manager says whether it still works
				token = held.Token
				problems = &p.warnings
			}
			managed = append(managed, entry.Name)
			if err == nil && !held.Expires.IsZero() {
				p.lookAgainWithin(time.Until(held.RenewAt()))
			}
		} else {
			if token, err = p.credential(ctx, entry.Authentication.Token); err != nil {
				token = p.store.token(entry.Name)
			}
			given = append(given, token)
		}
		if isStale(err) {
			return nil, err
		}
		if err != nil {
			*problems = append(*problems, desired.Problemf(v1beta2.ReasonAuth, "%s%v", p.owner.About(entry.Name), err))
			p.lookAgainWithin(shortly)
		}
		if token != "" {
			tokens[entry.Name] = token
		}
	}
	books.Keep(managed, given)
	return tokens, nil
}
