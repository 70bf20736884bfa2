package gitlabsim_test

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

// fixture is a server with one runner, and the real client as that runner's manager.
type fixture struct {
	*gitlabsim.Server
	t        *testing.T
	client   *gitlab.Client
	runner   gitlabsim.Runner
	identity gitlab.Identity
}

func start(t *testing.T, options gitlabsim.Options) *fixture {
	t.Helper()
	server, err := gitlabsim.Start(options)
	check(t, err)
	return newFixture(t, server)
}

// inMemory runs the test on a fake clock, against a server without a socket.
func inMemory(t *testing.T, options gitlabsim.Options, test func(*testing.T, *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, gitlabsim.StartInMemory(options))
		f.client.DialWith(f.DialContext)
		test(t, f)
	})
}

func newFixture(t *testing.T, server *gitlabsim.Server) *fixture {
	t.Helper()
	t.Cleanup(server.Close)
	client, err := gitlab.NewClient(gitlab.Endpoint{URL: server.LocalURL()})
	check(t, err)
	t.Cleanup(client.Close)
	runner := server.AddRunner()
	identity := gitlab.Identity{Token: runner.Token, SystemID: "s_0123456789ab", Info: gitlab.NewInfo("shell", false)}
	return &fixture{server, t, client, runner, identity}
}

func (f *fixture) ask(version string) gitlab.Answer {
	f.t.Helper()
	answer, err := f.client.RequestJob(f.identity, version)
	check(f.t, err)
	return answer
}

// run queues a job and takes it.
func (f *fixture) run(spec gitlabsim.Spec) (*gitlabsim.Job, *gitlab.Payload, *gitlab.Job) {
	f.t.Helper()
	job := f.Enqueue(f.runner, spec)
	payload := f.ask("").Job
	if payload == nil || payload.ID != job.ID() {
		f.t.Fatalf("got %+v, want job %d", payload, job.ID())
	}
	return job, payload, f.client.Job(payload.ID, payload.Token)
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

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func downloadArtifacts(t *testing.T, job *gitlab.Job, w io.Writer, direct bool) error {
	client, request, err := job.ArtifactsRequest(t.Context(), direct)
	if err != nil {
		return err
	}
	return gitlab.Receive(client, request, w)
}
