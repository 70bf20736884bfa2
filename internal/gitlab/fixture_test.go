package gitlab_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

// Every secret in these tests holds the word SECRET.
const jobToken = "glcbt-SECRET"

var identity = gitlab.Identity{Token: "glrt-SECRET"}

func connect(t *testing.T, endpoint gitlab.Endpoint) *gitlab.Client {
	t.Helper()
	client, err := gitlab.NewClient(endpoint)
	check(t, err)
	t.Cleanup(client.Close)
	return client
}

func serve(t *testing.T, handler http.HandlerFunc) (address string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// stub returns a client whose every call the handler answers.
func stub(t *testing.T, handler http.HandlerFunc) *gitlab.Client {
	return connect(t, gitlab.Endpoint{URL: serve(t, handler)})
}

func answer(code int, header http.Header, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for name := range header {
			w.Header()[name] = header[name]
		}
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
	}
}

func simulate(t *testing.T, options gitlabsim.Options) *gitlabsim.Server {
	t.Helper()
	server, err := gitlabsim.Start(options)
	check(t, err)
	t.Cleanup(server.Close)
	return server
}

// simulateInMemory returns a server and its client, both of which can run on a fake clock.
func simulateInMemory(t *testing.T, options gitlabsim.Options) (*gitlabsim.Server, *gitlab.Client) {
	t.Helper()
	server := gitlabsim.StartInMemory(options)
	t.Cleanup(server.Close)
	client := connect(t, gitlab.Endpoint{URL: server.URL()})
	client.DialWith(server.DialContext)
	return server, client
}

// stubInMemory is stub for a fake clock.
func stubInMemory(t *testing.T, handler http.HandlerFunc) *gitlab.Client {
	t.Helper()
	_, client := simulateInMemory(t, gitlabsim.Options{Wrap: func(http.Handler) http.Handler { return handler }})
	return client
}

// take queues a job for a new runner and asks for it.
func take(server *gitlabsim.Server, client *gitlab.Client, spec gitlabsim.Spec) (*gitlabsim.Job, gitlab.Answer, error) {
	runner := server.AddRunner()
	job := server.Enqueue(runner, spec)
	got, err := client.RequestJob(gitlab.Identity{Token: runner.Token}, "")
	return job, got, err
}

func archive(content string) gitlab.Upload {
	return gitlab.Upload{
		Filename: "artifacts.zip", Type: "archive", Format: "zip", ExpireIn: "1 week",
		Content: strings.NewReader(content), Size: int64(len(content)),
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// wantError also holds every error to the rule that it shows no secret.
func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), "SECRET") {
		t.Errorf("got error %v, want one with %q and no secret", err, text)
	}
}

func downloadArtifacts(t *testing.T, job *gitlab.Job, w io.Writer, direct bool) error {
	client, request, err := job.ArtifactsRequest(t.Context(), direct)
	if err != nil {
		return err
	}
	return gitlab.Receive(client, request, w)
}
