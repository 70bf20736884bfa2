package gitlab_test

import (
	"bytes"
	"net/http"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

func TestLostRaceIsNoError(t *testing.T) {
	got, err := stub(t, answer(http.StatusConflict, nil, `{"message":"409 Conflict"}`)).RequestJob(identity, "")
	check(t, err)
	equal(t, got, gitlab.Answer{Contended: true})
}

func TestPayloadMayHoldNullsAndUnknownKeys(t *testing.T) {
	got, err := stub(t, answer(http.StatusCreated, nil, `{"id":9007199254740993,"token":"t","new":{"a":[1]},"image":null,"run":null,
		"cache":[null],"artifacts":[{"name":null,"untracked":null,"when":null}],"services":[
		{"executor_opts":{"kubernetes":{"user":1000}}},{"executor_opts":{"kubernetes":{"user":"1:2"}}},
		{"executor_opts":{"kubernetes":{"user":null}}}]}`)).RequestJob(identity, "")
	check(t, err)
	check(t, got.Unreadable)
	want := &gitlab.Payload{
		ID: 9007199254740993, Token: "t", Cache: []gitlab.Cache{{}}, Artifacts: []gitlab.Artifact{{}}, Services: make([]gitlab.Image, 3),
	}
	want.Services[0].ExecutorOpts.Kubernetes.User, want.Services[1].ExecutorOpts.Kubernetes.User = "1000", "1:2"
	want.RequestID = got.Job.RequestID
	equal(t, got.Job, want)
}

func TestAJobHasTheIDOfTheRequestThatGotIt(t *testing.T) {
	for answered, isKept := range map[string]bool{"01JD8Z-abc": true, "": false, `"; two words`: false, strings.Repeat("x", 257): false} {
		sent := make(chan string, 1)
		got, err := stub(t, func(w http.ResponseWriter, r *http.Request) {
			sent <- r.Header.Get("X-Request-Id")
			answer(http.StatusCreated, http.Header{"X-Request-Id": {answered}}, `{"id":5,"token":"t"}`)(w, r)
		}).RequestJob(identity, "")
		check(t, err)
		want := <-sent
		if isKept {
			want = answered
		}
		equal(t, got.Job.RequestID, want)
	}
}

func TestUnreadableJobCanStillBeFailed(t *testing.T) {
	server := simulate(t, gitlabsim.Options{})
	client := connect(t, gitlab.Endpoint{URL: server.URL()})
	for name, c := range map[string]struct {
		corrupt func([]byte) []byte
		want    string
	}{
		"when it is cut short": {func(job []byte) []byte { return job[:len(job)/2] }, "unexpected end"},
		"when a field before its id has the wrong type": {
			func(job []byte) []byte { return append([]byte(`{"steps":{"id":1,"token":"SECRET"},`), job[1:]...) }, "steps",
		},
		"when it is huge": {func(job []byte) []byte {
			return bytes.Replace(job, []byte(`"steps"`), []byte(`"`+strings.Repeat("x", gitlab.MaxPayload)+`"`), 1)
		}, "limit of 8 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			job, got, err := take(server, client, gitlabsim.Spec{Corrupt: c.corrupt})
			check(t, err)
			wantError(t, got.Unreadable, c.want)
			equal(t, got.Job, &gitlab.Payload{ID: job.ID(), Token: job.Token()})
		})
	}
}

func TestJobIsSalvagedFromADroppedConnection(t *testing.T) {
	got, err := stub(t, answer(http.StatusCreated, http.Header{"Content-Length": {"999"}}, `{"id":5,"token":"t","ste`)).RequestJob(identity, "")
	check(t, err)
	wantError(t, got.Unreadable, "unexpected EOF")
	equal(t, got.Job, &gitlab.Payload{ID: 5, Token: "t"})
}

func TestJobWithoutIDAndTokenIsReportedLost(t *testing.T) {
	for _, body := range []string{``, `null`, `{}`, `[1]`, `<html>`, `{"token":"SECRET"}`, `{"id":5,"token":"SECRET`} {
		got, err := stub(t, answer(http.StatusCreated, nil, body)).RequestJob(identity, "")
		wantError(t, err, "a job may be lost")
		equal(t, got.Job, nil)
	}
}

func TestAProxysPageIsNoAnswerToAJobRequest(t *testing.T) {
	for _, code := range []int{http.StatusOK, http.StatusCreated, http.StatusAccepted, http.StatusConflict} {
		got, err := stub(t, answer(code, http.Header{"Content-Type": {"text/html"}}, `<html>Sign in</html>`)).RequestJob(identity, "")
		wantError(t, err, "the answer is not GitLab's")
		equal(t, got, gitlab.Answer{})
	}
}

func TestWhenApplies(t *testing.T) {
	for when, want := range map[gitlab.When][2]bool{
		"": {true, false}, gitlab.OnSuccess: {true, false}, gitlab.OnFailure: {false, true}, gitlab.Always: {true, true},
	} {
		equal(t, [2]bool{when.Applies(true), when.Applies(false)}, want)
	}
}
