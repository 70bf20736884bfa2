// Package registrar creates, updates, renews and deletes runners in GitLab. It saves each step before it takes it,
// so that no crash leaves a runner of which there is no record.
package registrar

import (
	"cmp"
	"crypto/sha1"
	"encoding/json"
	"fmt"
	"time"

	"github.com/berth-ci/berth/api/v1beta2"
	"github.com/berth-ci/berth/internal/gitlab"
)

// Registrations is the record of one owner's runners. It is stored as JSON, so fields are only ever added.
type Registrations struct {
	// Current holds each entry's runner, by the entry's name.
	Current map[string]Registration `json:"current,omitempty"`
	// Retired are runners that no entry uses any more, and that are to be deleted.
	Retired []Registration `json:"retired,omitempty"`
	// PendingCreates are create requests that may have taken effect, though no answer was recorded. They have no ID and no token.
	PendingCreates []Registration `json:"doubts,omitempty"`
	// CAs holds the authorities to trust, by GitLab URL. They are kept here so that runners can be deleted after the spec has changed.
	CAs map[string]string `json:"cas,omitempty"`
}

// Registration is a runner in GitLab.
type Registration struct {
	Entry string             `json:"entry"`
	URL   string             `json:"url"`
	Scope gitlab.RunnerScope `json:"scope"`
	// Marker is a random string in the runner's maintenance note, by which it can be found.
	Marker string `json:"mark,omitempty"`
	ID     int64  `json:"id,omitempty"`
	// Hash is that of the options that GitLab has.
	Hash    string    `json:"hash,omitempty"`
	Token   string    `json:"token,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
	// TokenUnconfirmed is true if the runner may have another token than Token.
	TokenUnconfirmed bool `json:"unsure,omitempty"`
	// Since is when the token was obtained, the runner was retired, or the creation was last tried.
	Since time.Time `json:"since"`
}

// IsEmpty reports whether no runner in GitLab is recorded.
func (r *Registrations) IsEmpty() bool {
	return len(r.Current)+len(r.Retired)+len(r.PendingCreates) == 0
}

// TokensObtained returns when each entry got its token, if that token expires.
func (r *Registrations) TokensObtained() map[string]time.Time {
	times := map[string]time.Time{}
	for entry, current := range r.Current {
		if !current.Expires.IsZero() {
			times[entry] = current.Since.UTC().Truncate(time.Second)
		}
	}
	return times
}

// Import records a runner that the community operator created. The token may be empty.
// If the options have changed since, its scope is unknown, and so it will be replaced.
func (r *Registrations) Import(known Registration, options v1beta2.CreateOptions) {
	known.TokenUnconfirmed = known.Token == ""
	if known.Hash == Hash(options) {
		known.Scope = scopeOf(options)
	}
	r.setCurrent(known)
}

func (r *Registrations) setCurrent(current Registration) {
	if r.Current == nil {
		r.Current = map[string]Registration{}
	}
	r.Current[current.Entry] = current
}

func (r *Registrations) retire(entry string, now time.Time) {
	if old, current := r.Current[entry]; current {
		old.Since = now
		r.Retired = append(r.Retired, old)
		delete(r.Current, entry)
	}
}

// RenewAt returns the time three quarters into the token's life, or zero if it does not expire.
func (r Registration) RenewAt() time.Time {
	if r.Expires.IsZero() {
		return time.Time{}
	}
	return r.Expires.Add(-r.Expires.Sub(r.Since) / 4)
}

// Hash returns the checksum of the options, computed as the community operator's registration_hash is.
func Hash(options v1beta2.CreateOptions) string {
	text, _ := json.Marshal(options) // the API's types always can be
	return fmt.Sprintf("%x", sha1.Sum(text))
}

func valueOr[T any](set *T, fallback T) T { return *cmp.Or(set, &fallback) }

func scopeOf(options v1beta2.CreateOptions) gitlab.RunnerScope {
	switch options.RunnerType {
	case "group_type":
		return gitlab.RunnerScope{Type: options.RunnerType, GroupID: valueOr(options.GroupID, 0)}
	case "project_type":
		return gitlab.RunnerScope{Type: options.RunnerType, ProjectID: valueOr(options.ProjectID, 0)}
	}
	return gitlab.RunnerScope{Type: options.RunnerType}
}

// settingsOf converts the options for GitLab's API, with GitLab's defaults for those that are not set.
func settingsOf(options v1beta2.CreateOptions, ownerNote string) gitlab.RunnerSettings {
	const longestNote = 1024
	note := ownerNote
	if own := []rune(options.MaintenanceNote); len(own) > 0 {
		note = string(own[:min(len(own), longestNote-len(ownerNote)-2)]) + "\n\n" + ownerNote
	}
	return gitlab.RunnerSettings{
		Description:     options.Description,
		Paused:          valueOr(options.Paused, false),
		Locked:          valueOr(options.Locked, false),
		RunUntagged:     valueOr(options.RunUntagged, true),
		Tags:            append([]string{}, options.TagList...),
		AccessLevel:     cmp.Or(options.AccessLevel, "not_protected"),
		MaximumTimeout:  options.MaximumTimeout,
		MaintenanceNote: note,
	}
}
