package manager

import (
	"net/http"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
)

func TestOnlyGitLabsOwn403IsBlamedOnTheToken(t *testing.T) {
	refused := &gitlab.StatusError{Method: http.MethodPost, URL: "/jobs/request", Code: http.StatusForbidden, FromGitLab: true}
	contains(t, "GitLab's", requestTrouble(refused), "GitLab does not accept the token")
	refused.FromGitLab = false
	equal(t, "a proxy's", requestTrouble(refused), "POST /jobs/request: 403 Forbidden")
	equal(t, "none", requestTrouble(nil), "")
}
