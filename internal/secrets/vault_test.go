package secrets

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job/planner"
)

func TestWhatIsKeptOfAServersAnswersIsLimited(t *testing.T) {
	for name, c := range map[string]struct {
		tokenSize, secrets int
		want               string
	}{
		"within the limits": {100, 2, "<nil>"},
		"large secrets":     {100, 3, "secrets are larger than the limit of 2 MiB"},
		"a large token":     {17 << 10, 1, "token is larger than the limit of 16 KiB"},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				_, _ = fmt.Fprintf(w, `{"auth":{"client_token":%q},"data":{"field":%q}}`, strings.Repeat("t", c.tokenSize), strings.Repeat("x", 1<<20))
			}))
			defer server.Close()
			requests := slices.Repeat([]planner.SecretRequest{{Source: planner.VaultSecret{Login: planner.VaultLogin{URL: server.URL}, Field: "field"}}}, c.secrets)
			if _, err := Fetch(t.Context(), gitlab.Endpoint{}, requests); !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}
