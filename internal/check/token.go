package check

import (
	"errors"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/config"
)

// adviseOnTokens says of each token that expires whether a manager rotates it. data is the review's config.
// It is nil if that is inside Helm values or a manifest.
func adviseOnTokens(review *config.Review, path string, data []byte) {
	expires := func(runner config.Runner) bool { return !runner.TokenExpiresAt.IsZero() }
	if review.Config == nil || !slices.ContainsFunc(review.Config.Runners, expires) {
		return
	}
	obstacles := slices.Repeat([]error{errors.New("the manager gets a read-only copy of this config")}, len(review.Config.Runners))
	if data != nil {
		obstacles = config.CheckRotations(path, data)
	}
	for i, obstacle := range obstacles {
		runner := &review.Config.Runners[i]
		if !expires(*runner) || !runner.CanRun() {
			continue
		}
		if obstacle != nil {
			warnOfExpiry(review, &runner.TokenExpiresAt, runner.TokenExpiresAt, obstacle.Error())
		} else if _, isSet := runner.FeatureFlags[config.DisableRotationFlag]; !isSet {
			review.Add(&runner.TokenExpiresAt, config.SeverityInfo, CodeTokenRotates,
				"the manager rotates the token before it expires, which locks out any manager that has it in another file; if there is one, set %s = true in [runners.feature_flags] of each",
				config.DisableRotationFlag)
		}
	}
}

func warnOfExpiry[Field any](review *config.Review, field *Field, expiry time.Time, reason string) {
	review.Add(field, config.SeverityWarning, config.CodeTokenExpires,
		"the token is not rotated, since %s, so this runner gets no jobs after %s; reset the token before then, and give the new one to each of its managers",
		reason, expiry.UTC().Format(time.DateOnly))
}
