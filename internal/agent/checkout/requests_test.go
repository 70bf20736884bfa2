package checkout

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/job"
)

// firstRequest returns the first request of a checkout from a server that has no repository.
func firstRequest(t *testing.T, edit func(*job.Source)) *http.Request {
	t.Helper()
	requests := make(chan *http.Request, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case requests <- r.Clone(t.Context()):
		default:
		}
		w.WriteHeader(http.StatusNotFound)
	}))
	defer server.Close()
	work, printed := checkoutFrom(t, server.URL)
	work.StallTimeout = DefaultStallTimeout
	source := &work.Plan.Source
	source.Servers, source.Username, source.Password = []string{server.URL}, "gitlab-ci-token", "job-token"
	edit(source)
	if err := work.Run(t.Context()); err == nil || len(requests) == 0 {
		t.Fatalf("got %v\n%s", err, printed)
	}
	return <-requests
}

func TestGitSendsTheCorrelationIDOnce(t *testing.T) {
	for id, want := range map[string][]string{"id-1": {"id-1"}, "": nil} {
		request := firstRequest(t, func(source *job.Source) { source.CorrelationID = id })
		if got := request.Header.Values("X-Gitaly-Correlation-ID"); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestProactiveAuthSendsTheLoginAtOnce(t *testing.T) {
	var major, minor int
	_, err := fmt.Sscanf(git(t, t.TempDir(), "version"), "git version %d.%d", &major, &minor)
	must(t, err)
	if major == 2 && minor < 46 {
		t.Skip("http.proactiveAuth needs git 2.46")
	}
	for on, want := range map[bool]string{true: "job-token", false: ""} {
		request := firstRequest(t, func(source *job.Source) { source.ProactiveAuth = on })
		if _, got, _ := request.BasicAuth(); got != want {
			t.Errorf("got the password %q, want %q", got, want)
		}
	}
}

func TestProactiveAuthIsOnlyForTheJobsOwnRepository(t *testing.T) {
	from := newOrigin(t, files{"a": "1"})
	from.addSubmodule("lib", newOrigin(t, files{"b": "2"}))
	w := newWorkspace(t, from)
	source := &w.plan.Source
	source.SHA = from.head()
	source.Servers = []string{"https://gitlab.example.com"}
	source.ProactiveAuth = true
	source.Submodules.Enabled = true
	trace := filepath.Join(t.TempDir(), "trace")
	work := w.newCheckout()
	work.Git.Env = append(work.Git.Env, "GIT_TRACE2="+trace)
	must(t, work.Run(t.Context()))

	text, err := os.ReadFile(trace)
	must(t, err)
	var commands []string
	for line := range strings.Lines(string(text)) {
		if strings.Contains(line, "http.https://gitlab.example.com.proactiveAuth=basic") {
			words := strings.Fields(line[strings.LastIndex(line, " -c "):])
			commands = append(commands, words[2])
		}
	}
	if want := []string{"fetch", "checkout"}; !slices.Equal(commands, want) {
		t.Errorf("it was set for %q, want %q", commands, want)
	}
}

func TestBundleURIsAreInTheRepositorysConfig(t *testing.T) {
	w := newWorkspace(t, newOrigin(t, files{"a": "1"}))
	for _, on := range []bool{true, false} {
		w.plan.Source.BundleURIs = on
		w.checkOut()
		if got := w.git("config", "--default=false", "transfer.bundleURI"); got != fmt.Sprint(on) {
			t.Errorf("got %s, want %t", got, on)
		}
	}
}
