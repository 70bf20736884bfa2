package gitlab_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
)

func TestOnlyGitLabsOwn403EndsAJobOrCondemnsAToken(t *testing.T) {
	for name, c := range map[string]struct {
		header http.Header
		body   string
		want   bool
	}{
		"with the job's status":    {http.Header{"Job-Status": {"canceled"}}, "", true},
		"with Rails' message":      {nil, `{"message":"403 Forbidden  - Job has been erased!"}`, true},
		"with OAuth's error":       {nil, `{"error":"insufficient_granular_scope","error_description":"Access denied"}`, true},
		"a firewall's page":        {nil, "<html><title>403 Forbidden</title></html>", false},
		"a mesh's text":            {nil, "RBAC: access denied", false},
		"an API gateway's message": {nil, `{"message":"Forbidden"}`, false},
		"nothing at all":           {nil, "", false},
	} {
		t.Run(name, func(t *testing.T) {
			client := stub(t, answer(http.StatusForbidden, c.header, c.body))
			equal(t, gitlab.Ended(failure(client.Job(1, jobToken).Update(t.Context(), gitlab.Update{State: gitlab.Running}))), c.want)
			equal(t, gitlab.Ended(failure(client.Job(1, jobToken).AppendLog(t.Context(), 0, nil, false))), c.want)
			equal(t, gitlab.Forbidden(failure(client.Verify(t.Context(), identity))), c.want)
		})
	}
}

func TestAProxysAcceptanceStoresNoLog(t *testing.T) {
	_, err := stub(t, answer(http.StatusAccepted, nil, "<html>Checking your browser</html>")).Job(1, jobToken).AppendLog(t.Context(), 0, []byte("line"), false)
	wantError(t, err, "202 Accepted: the answer is not GitLab's")
}

func TestFinishIsSentAgainAfterAnyAnswerButGitLabsOwn(t *testing.T) {
	for _, code := range []int{200, 202, 204, 302, 400, 401, 403, 407, 413} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			t.Parallel()
			var puts atomic.Int32
			client := stub(t, func(w http.ResponseWriter, r *http.Request) {
				if puts.Add(1) == 1 {
					answer(code, nil, "<html>Proxy</html>")(w, r)
					return
				}
				answer(http.StatusOK, nil, `"200"`)(w, r) // some versions of Rails send no Job-Status
			})
			check(t, client.Job(1, jobToken).Finish(t.Context(), gitlab.Update{State: gitlab.Success}))
			equal(t, puts.Load(), 2)
		})
	}
}
