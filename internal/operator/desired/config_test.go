package desired

import (
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/config"
)

// With an expiry in its config, a manager would try to rotate the token that the operator renews.
func TestTheConfigSaysWhenATokenWasObtainedButNotWhenItExpires(t *testing.T) {
	for _, obtained := range []time.Time{{}, time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC)} {
		text, err := runner(t, "").Config(Inputs{Tokens: map[string]string{"ci": "glrt-a"}, TokensObtained: map[string]time.Time{"ci": obtained}})
		if err != nil {
			t.Fatal(err)
		}
		read := config.Examine("config.toml", text, config.ExamineOptions{LookupEnv: placeholders(text)})
		if entry := read.Config.Runners[0]; !entry.TokenObtainedAt.Equal(obtained) || !entry.TokenExpiresAt.IsZero() {
			t.Errorf("for a token of %s, the config is:\n%s", obtained, text)
		}
	}
}
