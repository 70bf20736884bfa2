//go:build e2e

package e2e

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// The Dockerfile pulls a private image. Its RUN needs the network, and a user other than root.
const dockerfile = `FROM %s/group/private:1
COPY greeting /
RUN wget -qO /fetched %s && chown 1234:5678 /fetched
CMD cat /greeting /fetched && stat -c %%u:%%g /greeting /fetched
`

// imageProject is a project with a Dockerfile, a real registry that wants a login, and a runner.
type imageProject struct {
	*rig.Rig
	project *gitlabsim.Project
	// registry is its address for jobs, with TLS. The test bed's own Docker uses plainRegistry.
	registry, plainRegistry string
	// downloads counts the runs of the Dockerfile's RUN.
	downloads atomic.Int32
}

func newImageProject(t *testing.T, executor string) *imageProject {
	t.Helper()
	p := &imageProject{}
	p.Rig = containerRigs[executor](t, gitlabsim.Options{Wrap: func(next http.Handler) http.Handler {
		mux := http.NewServeMux()
		mux.HandleFunc("/download", func(w http.ResponseWriter, _ *http.Request) {
			p.downloads.Add(1)
			fmt.Fprintln(w, "downloaded")
		})
		mux.Handle("/", next)
		return mux
	}})
	// The stand-ins have the names of Docker Hub's images, which no test may ask for.
	p.Table = strings.Replace(p.Table, "if-not-present", "never", 1)
	if executor == "docker" {
		p.Table += "\nruntime = 'modest-runc'\nwait_for_services_timeout = 100"
	}
	p.plainRegistry, _ = privateImage(t)
	p.registry = serveWithTLS(t, p.plainRegistry)
	var err error
	p.project, err = p.GitLab.AddProject("group/app", map[string]string{
		"Dockerfile": fmt.Sprintf(dockerfile, p.registry, p.GitLab.URL()+"/download"),
		"greeting":   "hello\n",
	})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// serveWithTLS puts a server on loopback within the jobs' reach, with a certificate from the test bed's authority. It returns the address.
func serveWithTLS(t *testing.T, address string) string {
	t.Helper()
	certificate, err := tls.LoadX509KeyPair(testbedDir+"/admin.crt", testbedDir+"/admin.key")
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", nodeIP+":0")
	if err != nil {
		t.Fatal(err)
	}
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: address})
		r.SetXForwarded()
	}}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: proxy}, TLS: &tls.Config{Certificates: []tls.Certificate{certificate}}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return listener.Addr().String()
}

// enqueue queues a job of the project, with the variables that GitLab has for its registry.
func (p *imageProject) enqueue(spec gitlabsim.Spec) rig.Job {
	predefined := variables("CI_REGISTRY", p.registry, "CI_REGISTRY_IMAGE", p.registry+"/group/app", "CI_REGISTRY_USER", "ci")
	predefined = append(predefined, gitlab.Variable{Key: "CI_REGISTRY_PASSWORD", Value: registryPassword, Masked: true})
	spec.Project, spec.Variables = p.project, append(predefined, spec.Variables...)
	return p.Enqueue(spec)
}

// expectPush runs a job that should succeed, and then pulls and runs the image of its commit.
func (p *imageProject) expectPush(spec gitlabsim.Spec, lines ...string) {
	t := p.T
	t.Helper()
	spec.Script = append(spec.Script, `echo "commit $CI_COMMIT_SHA"`)
	got := p.enqueue(spec).Expect(rig.Want{Lines: lines, Lacks: []string{registryPassword, "did not open"}})
	_, commit, found := strings.Cut(got.Text(), "\ncommit ")
	if !found {
		t.FailNow()
	}
	login, image := t.TempDir(), p.plainRegistry+"/group/app:"+commit[:40]
	writeFile(t, login+"/config.json", dockerConfig(p.plainRegistry, registryPassword))
	const want = "hello\ndownloaded\n0:0\n1234:5678"
	if output := command(t, "docker", "--config", login, "run", "--rm", "--pull=always", "--network=none", image); output != want {
		t.Errorf("the pushed image printed %q, want %q", output, want)
	}
}

func onEachExecutor(t *testing.T, name string, test func(t *testing.T, executor string)) {
	for executor := range containerRigs {
		t.Run(name+" on "+executor, func(t *testing.T) {
			t.Parallel()
			test(t, executor)
		})
	}
}

// expectFailure waits for a job to fail, with those parts in its log.
func expectFailure(t *testing.T, job rig.Job, reason gitlab.FailureReason, parts ...string) {
	t.Helper()
	expectText(t, job.Expect(rig.Want{State: gitlab.Failed, Reason: reason, Lacks: []string{registryPassword}}).Text(), parts...)
}

func TestBuildingImagesWithDockerInDocker(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	recipe := readRecipe(t, "Docker-in-Docker")
	addDockerImages(t, recipe.job)

	onEachExecutor(t, "the recipe", func(t *testing.T, executor string) {
		p := newImageProject(t, executor)
		p.Start(rig.Config{Table: recipe.tables[executor]})
		p.expectPush(recipe.job.spec(`docker run --rm -v "$PWD:/work" "$IMAGE" sed 's/^/mounted /' /work/greeting`), "mounted hello")
	})

	t.Run("the entrypoint finds each job's new certificates", func(t *testing.T) {
		leaveToReleaseCheck(t)
		t.Parallel()
		p := newImageProject(t, "docker")
		p.Start(rig.Config{Concurrent: 1, Table: "privileged = true\nvolumes = ['/certs/client']"})
		job := recipe.job
		job.Services = []recipeImage{{Name: job.Services[0].Name}}
		job.Variables = map[string]string{"IMAGE": job.Variables["IMAGE"]}
		p.expectPush(job.spec("echo $DOCKER_HOST", "echo reused >/certs/client/mark"), "tcp://docker:2376")
		p.expectPush(job.spec("cat /certs/client/mark"), "reused")
	})

	t.Run("inner containers get the runner's name servers", func(t *testing.T) {
		leaveToReleaseCheck(t)
		t.Parallel()
		p := newImageProject(t, "docker")
		p.Start(rig.Config{Table: recipe.tables["docker"] + fmt.Sprintf("dns = [%q]", nodeIP)})
		p.expectPush(recipe.job.spec(`docker run --rm "$IMAGE" grep ^nameserver /etc/resolv.conf`), "nameserver "+nodeIP)
	})

	t.Run("a cancel leaves none of the inner daemon's data", func(t *testing.T) {
		leaveToReleaseCheck(t)
		t.Parallel()
		p := newImageProject(t, "docker")
		p.Start(rig.Config{Table: recipe.tables["docker"]})
		job := p.enqueue(recipe.job.spec(`docker run --detach "$IMAGE" sleep 600`, "echo running", "sleep 600")).AwaitLine("running")
		service := command(t, "docker", "ps", "-q", "-f", fmt.Sprintf("name=-%d-service-0$", job.ID()))
		volume := command(t, "docker", "inspect", "-f", `{{range .Mounts}}{{if eq .Destination "/var/lib/docker"}}{{.Name}}{{end}}{{end}}`, service)
		isThere := func() bool { return command(t, "docker", "volume", "ls", "-q", "-f", "name="+volume) == volume }
		if volume == "" || !isThere() {
			t.Fatal("the service has no volume for its data")
		}
		job.Cancel()
		job.Expect(rig.Want{State: gitlab.Canceled})
		rig.Eventually(t, "the volume to go", func() bool { return !isThere() })
	})

	onEachExecutor(t, "without privileges", func(t *testing.T, executor string) {
		leaveToReleaseCheck(t)
		p := newImageProject(t, executor)
		p.Start(rig.Config{Table: strings.Replace(recipe.tables[executor], "privileged = true", "privileged = false", 1)})
		reason := map[string]gitlab.FailureReason{"docker": gitlab.ScriptFailure, "kubernetes": gitlab.SystemFailure}[executor]
		expectFailure(t, p.enqueue(recipe.job.spec()), reason, "mount: permission denied")
	})

	onEachExecutor(t, "without the volume", func(t *testing.T, executor string) {
		leaveToReleaseCheck(t)
		p := newImageProject(t, executor)
		p.Start(rig.Config{Table: strings.Replace(recipe.tables[executor], "/certs/client", "/elsewhere", 1)})
		expectFailure(t, p.enqueue(recipe.job.spec()), gitlab.ScriptFailure, "/certs/client/ca.pem: no such file")
	})
}

func TestBuildingImagesWithRootlessBuildKit(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	recipe := readRecipe(t, "Rootless BuildKit")
	addBuildKitImage(t, recipe.job)

	onEachExecutor(t, "the recipe", func(t *testing.T, executor string) {
		p := newImageProject(t, executor)
		p.Start(rig.Config{Table: recipe.tables[executor]})
		spec := recipe.job.spec(`echo "user $(id -u)"`, "grep ^CapEff /proc/self/status | xargs")
		p.expectPush(spec, "user 1000", "CapEff: 0000000000000000")
		if err := p.project.Commit(map[string]string{"README.md": "This is not in the image."}); err != nil {
			t.Fatal(err)
		}
		p.expectPush(spec)
		if runs := p.downloads.Load(); runs != 1 {
			t.Errorf("the Dockerfile's RUN ran %d times in two jobs, want once", runs)
		}
	})

	onEachExecutor(t, "under the default seccomp profile", func(t *testing.T, executor string) {
		p := newImageProject(t, executor)
		confine := strings.NewReplacer(`"seccomp=unconfined", `, "", `seccomp_profile.type = "Unconfined"`, `seccomp_profile.type = "RuntimeDefault"`)
		p.Start(rig.Config{Table: confine.Replace(recipe.tables[executor])})
		spec := recipe.job.spec()
		spec.Variables = append(spec.Variables, variables("BUILDCTL_CONNECT_RETRIES_MAX", "10")...)
		expectFailure(t, p.enqueue(spec), gitlab.ScriptFailure, "failed to start the child", "operation not permitted")
	})
}
