package intake

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
)

func TestARefusedAppendIsSentThreeTimes(t *testing.T) {
	for name, test := range map[string]struct {
		code                int
		body                string
		refusals, wantTries int32
		wantSize            int64
	}{
		"a proxy refuses twice":  {http.StatusForbidden, "<html>Blocked</html>", 2, 3, 5},
		"a proxy always refuses": {http.StatusForbidden, "<html>Blocked</html>", 9, 3, 0},
		"the job has ended":      {http.StatusForbidden, `{"message":"403 Forbidden"}`, 9, 1, 0},
		"GitLab is away":         {http.StatusBadGateway, "", 9, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			var tries atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				if tries.Add(1) <= test.refusals {
					http.Error(w, test.body, test.code)
					return
				}
				w.Header().Set("Job-Status", "running")
				w.WriteHeader(http.StatusAccepted)
			}))
			defer server.Close()
			client, err := gitlab.NewClient(gitlab.Endpoint{URL: server.URL})
			if err != nil {
				t.Fatal(err)
			}
			defer client.Close()

			c := &charge{gitlab: client.Job(1, "token")}
			size, err := c.appendDespiteRefusals(t.Context(), 0, []byte("line\n"))
			if size != test.wantSize || tries.Load() != test.wantTries {
				t.Errorf("got size %d after %d tries (%v), want %d after %d", size, tries.Load(), err, test.wantSize, test.wantTries)
			}
		})
	}
}
