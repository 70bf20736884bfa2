package intake

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/status"
	"github.com/berth-ci/berth/test/rig"
)

func TestAManagerWorksOnBesideARequestThatIsNotAnswered(t *testing.T) {
	t.Parallel()
	first, others := make(chan struct{}), make(chan struct{})
	answerFirst := sync.OnceFunc(func() { close(first) })
	answerOthers := sync.OnceFunc(func() { close(others) })
	defer answerFirst()
	defer answerOthers()
	var requests atomic.Int32
	r := rig.New(t, gitlabsim.Options{Wrap: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			switch {
			case !strings.HasSuffix(request.URL.Path, "/jobs/request"):
			case requests.Add(1) == 1:
				<-first
			default:
				<-others
			}
			next.ServeHTTP(w, request)
		})
	}})
	m := startWith(r, rig.Config{Concurrent: 1, Global: "check_interval = 1"}, faults{}, Options{AnswerTimeout: time.Second})
	awaitStatus := func(has, lacks string) {
		t.Helper()
		rig.Eventually(t, "the status to say "+has+", and not "+lacks, func() bool {
			var table strings.Builder
			err := status.WriteTable(&table, m.Status(), false)
			return err == nil && strings.Contains(table.String(), has) && !strings.Contains(table.String(), lacks)
		})
	}

	awaitStatus("GitLab has not answered a job request", "taking jobs")
	if m.Status().Ready() == nil {
		t.Error("the manager is ready although GitLab answers nothing")
	}

	answerOthers()
	r.Script("true").Expect(rig.Want{}) // in the slot that the first request had
	awaitStatus("overdue and still open: 1", "has not answered")

	m.Drain()
	select {
	case <-m.Done():
		t.Fatal("the manager did not wait for its open request")
	case <-time.After(500 * time.Millisecond):
	}
	late := r.Script("true")
	answerFirst()
	late.Expect(rig.Want{})
	await(t, m.Done(), "the manager to drain")
}
