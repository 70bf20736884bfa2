package manager

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// In these tests a proxy answers in GitLab's place.

func writeProxyPage(w http.ResponseWriter, code int) {
	w.Header().Set("Content-Type", "text/html")
	w.WriteHeader(code)
	fmt.Fprintf(w, "<html><title>%d %s</title></html>", code, http.StatusText(code))
}

// answerOnce gives the first call that matches a proxy's page. The test fails if none does.
func (b *bench) answerOnce(code int, matches func(call) bool) (await func()) {
	var answered atomic.Bool
	b.intercept(func(w http.ResponseWriter, c call, pass func()) {
		if matches(c) && answered.CompareAndSwap(false, true) {
			writeProxyPage(w, code)
			return
		}
		pass()
	})
	b.T.Cleanup(func() {
		if !answered.Load() {
			b.T.Error("the call that the proxy was to answer never came")
		}
	})
	return func() {
		b.T.Helper()
		rig.Eventually(b.T, "the proxy's answer", answered.Load)
	}
}

func (c call) isHeartbeat() bool { return c.State == gitlab.Running }

// appends reports whether the call adds that text to a log.
func (c call) appends(text string) bool {
	if c.Method != http.MethodPatch {
		return false
	}
	body, _ := io.ReadAll(c.Body)
	c.Body = io.NopCloser(bytes.NewReader(body))
	return bytes.Contains(body, []byte(text))
}

func TestAJobPassesAlthoughAProxyAnswersOneCall(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name    string
		codes   []int
		matches func(call) bool
	}{
		{"the token's check", []int{403}, func(c call) bool { return strings.HasSuffix(c.URL.Path, "/runners/verify") }},
		{"the agent's first call", []int{403}, func(c call) bool { return c.appends("Starting the job") }},
		{"a log append", []int{202, 403}, func(c call) bool { return c.appends("before-50\n") }},
		{"the final update", []int{200, 400, 401, 403, 413}, func(c call) bool { return c.State == gitlab.Success }},
	} {
		for _, code := range test.codes {
			t.Run(fmt.Sprint(code, " to ", test.name), func(t *testing.T) {
				b := newBench(t)
				b.answerOnce(code, test.matches)
				b.Start(rig.Config{})
				gate(b.Rig, gitlabsim.Spec{}).finish()
				b.awaitNoState()
			})
		}
	}
}

func TestAProxys403ToAHeartbeatDoesNotStopARunningJob(t *testing.T) {
	b := newBench(t)
	b.Start(rig.Config{})
	silent := running(b.Rig)
	b.answerOnce(http.StatusForbidden, call.isHeartbeat)()
	dwell()
	silent.finish()
}

func TestAProxys403ToAHeartbeatDoesNotStopAWaitingJob(t *testing.T) {
	b := newBench(t)
	other := b.as(b.GitLab.AddRunner())
	awaitHold, release := b.stallOnce(func(c call) bool { return c.LastUpdate != "" && c.Header.Get("RUNNER-TOKEN") == b.Runner.Token })
	b.Start(rig.Config{Concurrent: 1, Tail: b.entry("other", other.Runner.Token)})
	awaitHold()
	holder := running(other)
	waiting := b.Script("true")
	awaitAnswer := b.answerOnce(http.StatusForbidden, func(c call) bool {
		return c.isHeartbeat() && c.Header.Get("JOB-TOKEN") == waiting.Token()
	})
	release()
	awaitAnswer()
	dwell()
	holder.finish()
	waiting.Expect(rig.Want{})
}

func TestTheManagersReportOfADeadAgentPassesAProxy(t *testing.T) {
	t.Parallel()
	isFailure := func(c call) bool { return c.State == gitlab.Failed }
	for _, test := range []struct {
		name    string
		code    int
		matches func(call) bool
	}{
		{"403 to its last line", http.StatusForbidden, func(c call) bool { return c.appends("Job failed") }},
		{"403 to its final update", http.StatusForbidden, isFailure},
		{"200 to its final update", http.StatusOK, isFailure},
	} {
		t.Run(test.name, func(t *testing.T) {
			b := newBench(t)
			b.Start(rig.Config{})
			dead := running(b.Rig)
			b.answerOnce(test.code, test.matches)
			must(t, b.agent(dead.Job).Kill())
			dead.Expect(killedAgent)
			b.awaitNoState()
		})
	}
}

func TestAProxyThatLimitsTheSizeOfAnAppendLosesNoLog(t *testing.T) {
	b := newBench(t)
	b.intercept(func(w http.ResponseWriter, c call, pass func()) {
		if c.Method == http.MethodPatch && c.ContentLength > 1<<10 {
			writeProxyPage(w, http.StatusRequestEntityTooLarge)
			return
		}
		pass()
	})
	b.Start(rig.Config{})
	gate(b.Rig, gitlabsim.Spec{Script: []string{"seq 2000"}}).finish("1", "1000", "2000")
}

func TestALineThatIsAlwaysRefusedIsReplacedByANotice(t *testing.T) {
	b := newBench(t)
	b.intercept(func(w http.ResponseWriter, c call, pass func()) {
		if c.appends("line-50\n") {
			writeProxyPage(w, http.StatusRequestEntityTooLarge)
			return
		}
		pass()
	})
	b.Start(rig.Config{})
	b.Script("seq -f line-%g 100").Expect(rig.Want{
		Lines: []string{"line-49", "line-51", "line-100"},
		Once:  []string{"bytes of the log are missing here", "status 413", "Job succeeded"},
	})
}
