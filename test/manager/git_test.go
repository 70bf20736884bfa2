package manager

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

func (c call) isGit() bool { return strings.Contains(c.URL.Path, ".git/") }

func (b *bench) addProject(path string, files map[string]string, submodules ...gitlabsim.Submodule) *gitlabsim.Project {
	b.T.Helper()
	project, err := b.GitLab.AddProject(path, files, submodules...)
	must(b.T, err)
	return project
}

func TestAJobRidesOutAnOutageOfGitAlone(t *testing.T) {
	b := newBench(t)
	began := sync.OnceValue(time.Now)
	b.intercept(func(w http.ResponseWriter, c call, pass func()) {
		if c.isGit() && time.Since(began()) < 12*time.Second {
			http.Error(w, "Gitaly is away", http.StatusServiceUnavailable)
			return
		}
		pass()
	})
	b.Start(rig.Config{})
	b.Script("cat README.md").Expect(rig.Want{Lines: []string{"hello"}})
}

func TestAKilledAgentLeavesNoFetchRunning(t *testing.T) {
	b := newBench(t)
	fetching, hungUp := make(chan struct{}), make(chan struct{})
	b.intercept(func(_ http.ResponseWriter, c call, pass func()) {
		if !c.isGit() {
			pass()
			return
		}
		close(fetching)
		select {
		case <-c.Context().Done():
			close(hungUp)
		case <-t.Context().Done():
		}
	})
	b.Start(rig.Config{})
	job := b.Script("true")
	<-fetching
	must(t, b.agent(job).Kill())
	select {
	case <-hungUp:
	case <-time.After(20 * time.Second): // less than git's own stall limit
		t.Error("git is still waiting for its answer")
	}
}

// secondAddress serves GitLab at another port, with that TLS.
func (b *bench) secondAddress(serving *tls.Config, transport http.RoundTripper) string {
	backend, err := url.Parse(b.GitLab.LocalURL())
	must(b.T, err)
	proxy := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(backend) },
		Transport: transport,
	})
	proxy.TLS = serving
	proxy.StartTLS()
	b.T.Cleanup(proxy.Close)
	return proxy.URL
}

func TestWithACloneURLASubmoduleAtGitLabsOwnAddressGetsTheTokenAndCertificates(t *testing.T) {
	dir := t.TempDir()
	server, servers := selfSigned(t, dir, "server")
	client, clients := selfSigned(t, dir, "client")
	serving := &tls.Config{Certificates: []tls.Certificate{server}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: clients}
	b := newBenchWith(t, gitlabsim.Options{LongPoll: endless, TLS: serving})
	cloneURL := b.secondAddress(serving.Clone(), &http.Transport{TLSClientConfig: &tls.Config{RootCAs: servers, Certificates: []tls.Certificate{client}}})
	library := b.addProject("group/library", map[string]string{"name": "library\n"})
	project := b.addProject("group/app",
		map[string]string{".gitmodules": "[submodule \"lib\"]\npath = lib\nurl = " + b.GitLab.URL() + "/group/library.git\n"},
		gitlabsim.Submodule{Path: "lib", Project: library})

	b.Start(rig.Config{Runner: fmt.Sprintf("clone_url = %q\n", cloneURL) +
		fmt.Sprintf("tls-ca-file = '%[1]s/server.crt'\ntls-cert-file = '%[1]s/client.crt'\ntls-key-file = '%[1]s/client.key'", dir)})
	b.Enqueue(gitlabsim.Spec{
		Project: project, Variables: []gitlab.Variable{{Key: "GIT_SUBMODULE_STRATEGY", Value: "normal"}},
		Script: []string{"git config remote.origin.url", "cat lib/name", "git -C lib fetch"},
	}).Expect(rig.Want{Lines: []string{cloneURL + "/group/app.git", "library"}})
}

func TestAnotherGitHostIsTrustedByThePrivateAuthorityButGetsNoToken(t *testing.T) {
	dir := t.TempDir()
	authority, _ := selfSigned(t, dir, "ca")
	b := newBench(t)
	backend, err := url.Parse(b.GitLab.LocalURL())
	must(t, err)
	library := b.addProject("group/library", map[string]string{".gitattributes": "name filter=lfs -text\n"})
	pointer, err := library.StoreLFS("large library\n")
	must(t, err)
	must(t, library.Commit(map[string]string{"name": pointer}))

	// The other host is public: it logs in to the simulator by itself.
	token := make(chan string, 1)
	jobToken := sync.OnceValue(func() string { return <-token })
	other := httptest.NewUnstartedServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		if r.In.Header.Get("Authorization") != "" {
			t.Errorf("the other host got a login for %s", r.In.URL.Path)
		}
		r.SetURL(backend)
		r.Out.SetBasicAuth("gitlab-ci-token", jobToken())
	}})
	other.TLS = &tls.Config{Certificates: []tls.Certificate{authority}}
	other.StartTLS()
	t.Cleanup(other.Close)
	project := b.addProject("group/app",
		map[string]string{".gitmodules": "[submodule \"lib\"]\npath = lib\nurl = " + other.URL + "/group/library.git\n"},
		gitlabsim.Submodule{Path: "lib", Project: library})

	b.Env = []string{"CA_CERTIFICATES_PATH=" + dir + "/ca.crt"}
	b.Start(rig.Config{})
	b.Enqueue(gitlabsim.Spec{
		Project: project, Variables: []gitlab.Variable{{Key: "GIT_SUBMODULE_STRATEGY", Value: "normal"}},
		Edit:   func(payload *gitlab.Payload) { token <- payload.Token },
		Script: []string{"cat lib/name"},
	}).Expect(rig.Want{Lines: []string{"large library"}})
}

func TestCleanGitConfigReachesSubmodules(t *testing.T) {
	b := newBench(t)
	inner := b.addProject("group/inner", map[string]string{"name": "inner"})
	middle := b.addProject("group/middle", nil, gitlabsim.Submodule{Path: "inner", Project: inner})
	project := b.addProject("group/app", nil, gitlabsim.Submodule{Path: "lib/middle", Project: middle})
	b.Start(rig.Config{Concurrent: 1, Runner: "clean_git_config = true"})
	for range 2 {
		b.Enqueue(gitlabsim.Spec{
			Project: project, Variables: []gitlab.Variable{{Key: "GIT_SUBMODULE_STRATEGY", Value: "recursive"}},
			Script: []string{
				`for dir in . lib/middle lib/middle/inner; do (
					cd $dir
					hooks=$(git rev-parse --git-path hooks)
					echo "$dir: config=$(git config left.behind) hooks=$(ls $hooks | grep -v sample)"
					git fetch --quiet
					git config left.behind yes
					mkdir -p $hooks; touch $hooks/pre-push
				) done`,
			},
		}).Expect(rig.Want{
			Lines: []string{".: config= hooks=", "lib/middle: config= hooks=", "lib/middle/inner: config= hooks="},
			Lacks: []string{"WARNING"},
		})
	}
}
