//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

const countedScript = "echo 'ran' once"

// killAndRecover kills the manager while the job waits, ends the wait, and expects the next manager to run the job once.
func killAndRecover(r *rig.Rig, doomed *rig.Manager, config rig.Config, job rig.Job, endWait func()) {
	r.T.Helper()
	doomed.Kill()
	endWait()
	next := r.Start(config)
	got := job.Expect(rig.Want{Once: []string{"Running with berth", "ran once", "Job succeeded"}})
	if got.FinalUpdates != 1 || !rig.HasItsChecksum(got) {
		r.T.Errorf("the job got %d final states, and its checksum is %v", got.FinalUpdates, got.Checksum)
	}
	expectText(r.T, next.Log(), "Job recovered from the journal")
	if left, _ := filepath.Glob(filepath.Join(r.Dir, "state/journal/*/*")); len(left) > 0 {
		r.T.Errorf("the journal still has %q", left)
	}
}

// awaitText waits until the job's log holds the text.
func awaitText(t *testing.T, job rig.Job, text string) {
	t.Helper()
	rig.Eventually(t, "the job's log to say "+text, func() bool { return strings.Contains(job.Snapshot().Text(), text) })
}

// holdRequests passes requests on to a server, but only after release. held is closed once one waits.
func holdRequests(t *testing.T, server string) (address string, held <-chan struct{}, release func()) {
	t.Helper()
	target, err := url.Parse(server)
	if err != nil {
		t.Fatal(err)
	}
	arrived, released := make(chan struct{}), make(chan struct{})
	markArrived := sync.OnceFunc(func() { close(arrived) })
	release = sync.OnceFunc(func() { close(released) })
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		markArrived()
		<-released
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	t.Cleanup(release)
	return proxy.URL, arrived, release
}

func TestAJobSurvivesAKillWhileItWaitsForItsSecrets(t *testing.T) {
	t.Parallel()
	vault, idToken := startVault(t)
	for name, newRig := range map[string]func(*testing.T, *rig.Config) *rig.Rig{
		"shell":      func(t *testing.T, _ *rig.Config) *rig.Rig { return rig.New(t, gitlabsim.Options{}) },
		"docker":     func(t *testing.T, _ *rig.Config) *rig.Rig { return newEngine(t).Rig },
		"kubernetes": func(t *testing.T, _ *rig.Config) *rig.Rig { return newCluster(t).Rig },
		"instance": func(t *testing.T, config *rig.Config) *rig.Rig {
			g := newGroup(t, "instance")
			*config = g.config("max_instances = 1", "idle_count = 0")
			return g.Rig
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var config rig.Config
			r := newRig(t, &config)
			address, held, release := holdRequests(t, vault)
			var secrets map[string]gitlab.Secret
			if err := json.Unmarshal(fmt.Appendf(nil, `{"PASSWORD": {"file": false, "vault": {
				"server": {"url": %q, "auth": {"name": "jwt", "path": "gitlab", "data": {"jwt": %q, "role": "ci"}}},
				"engine": {"name": "kv-v2", "path": "secret"}, "path": "ci/db", "field": "password"}}}`, address, idToken(1)), &secrets); err != nil {
				t.Fatal(err)
			}
			doomed := r.Start(config)
			job := r.Enqueue(gitlabsim.Spec{Script: []string{countedScript, `echo "got $PASSWORD"`}, Edit: func(payload *gitlab.Payload) { payload.Secrets = secrets }})
			<-held
			killAndRecover(r, doomed, config, job, release)
			job.Expect(rig.Want{Lines: []string{"got [MASKED]"}})
		})
	}
}

// failPodCreation has admission answer each new pod of the namespace with a server's error, until restore is called.
func (c *cluster) failPodCreation() (restore func()) {
	c.T.Helper()
	c.applyGlobal(fmt.Sprintf(`
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %[1]s},
 webhooks: [{name: absent.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: "https://127.0.0.1:1/"},
             namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
             rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}]}`, c.namespace))
	awaitAdmission := func(wantRefusal bool) {
		c.eventually("admission to change", func() bool {
			_, err := c.tryKubectl("", "run", "probe", "--image", busybox, "--dry-run=server")
			return (err != nil) == wantRefusal
		})
	}
	awaitAdmission(true)
	return func() {
		c.kubectl("delete", "validatingwebhookconfiguration", c.namespace)
		awaitAdmission(false)
	}
}

const refusedPod = "Waiting for the cluster to accept its pod"

func TestAJobSurvivesAKillInEachWaitOnKubernetes(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(*testing.T, *cluster){
		"quota": func(t *testing.T, c *cluster) {
			c.quota("ci", "requests.memory: 256Mi", "")
			c.otherPod("web", "100Mi")
			config := rig.Config{Table: smallJobs + "memory_request_overwrite_max_allowed = '200Mi'\ncapacity.reserve = 'default'"}
			doomed := c.Start(config)
			job := c.Enqueue(gitlabsim.Spec{Script: []string{countedScript}, Variables: variables("KUBERNETES_MEMORY_REQUEST", "200Mi")})
			awaitText(t, job, "for quota")
			killAndRecover(c.Rig, doomed, config, job, func() { c.deleteByForce("web") })
		},
		"a credential helper": func(t *testing.T, c *cluster) {
			bin := t.TempDir()
			helper := fmt.Sprintf("#!/bin/sh\ntouch %[1]s/asked\nuntil [ -e %[1]s/answer ]; do sleep 0.1; done\necho '{\"Username\": \"ci\", \"Secret\": \"password\"}'\n", bin)
			if err := os.WriteFile(filepath.Join(bin, "docker-credential-slow"), []byte(helper), 0o700); err != nil {
				t.Fatal(err)
			}
			writeFile(t, c.Dir+"/.docker/config.json", `{"credsStore": "slow"}`)
			c.Env = append(c.Env, "PATH="+bin+":"+os.Getenv("PATH"))
			doomed := c.Start(rig.Config{})
			job := c.Script(countedScript)
			rig.Eventually(t, "the helper to run", func() bool {
				_, err := os.Stat(bin + "/asked")
				return err == nil
			})
			killAndRecover(c.Rig, doomed, rig.Config{}, job, func() { writeFile(t, bin+"/answer", "") })
		},
		"a refused pod": func(t *testing.T, c *cluster) {
			doomed := c.Start(rig.Config{})
			restore := c.failPodCreation()
			job := c.Script(countedScript)
			awaitText(t, job, refusedPod)
			killAndRecover(c.Rig, doomed, rig.Config{}, job, restore)
		},
		"a pod that is placed again": func(t *testing.T, c *cluster) {
			doomed := c.Start(rig.Config{Table: `node_selector = {pool = "absent"}`})
			job := c.Script(countedScript)
			awaitText(t, job, "Waiting for a node")
			restore := c.failPodCreation()
			c.deleteByForce(c.podOf(job).Name)
			awaitText(t, job, refusedPod)
			killAndRecover(c.Rig, doomed, rig.Config{}, job, restore)
		},
		"a move to another cell": func(t *testing.T, c *cluster) {
			cells := func(firstTable string) rig.Config {
				return rig.Config{Tail: fmt.Sprintf("[[runners.cells]]\nname = 'a'\nkubernetes = {%s}\n[[runners.cells]]\nname = 'b'", firstTable)}
			}
			doomed := c.Start(cells("poll_timeout = 15, node_selector = {pool = 'absent'}"))
			job := c.Script(countedScript)
			awaitText(t, job, "Waiting for a node")
			restore := c.failPodCreation()
			awaitText(t, job, refusedPod)
			killAndRecover(c.Rig, doomed, cells(""), job, restore)
			job.Expect(rig.Want{Once: []string{"Leaving cell a"}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t)
			test(t, c)
			c.expectNo("pods,secrets")
		})
	}
}

func TestAJobSurvivesAKillWhileItsMachineBoots(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	for _, executor := range []string{"instance", "docker-autoscaler"} {
		t.Run(executor, func(t *testing.T) {
			t.Parallel()
			g := newGroup(t, executor)
			config := g.config(fmt.Sprintf("max_instances = 1\ninstance_ready_command = 'until [ -e %s/booted ]; do sleep 0.1; done'", g.dir), "idle_count = 0")
			doomed := g.Start(config)
			job := g.Script(countedScript)
			awaitText(t, job, "for a machine")
			rig.Eventually(t, "a machine", func() bool { return len(g.ids()) > 0 })
			killAndRecover(g.Rig, doomed, config, job, func() { writeFile(t, g.dir+"/booted", "") })
		})
	}
}

func TestAManagerInAPodHandsOverAJobThatWaitsForAMachine(t *testing.T) {
	t.Parallel()
	home := newCluster(t)
	g := newGroup(t, "instance")
	g.Env = append(g.Env, home.Env[0], "KUBERNETES_SERVICE_HOST="+nodeIP, "STATE_DIRECTORY=")
	config := g.config(fmt.Sprintf("max_instances = 1\ninstance_ready_command = 'until [ -e %s/booted ]; do sleep 0.1; done'", g.dir), "idle_count = 0")
	leaving := g.Start(config)
	job := g.Script(countedScript)
	awaitText(t, job, "for a machine")
	leaving.Stop(syscall.SIGTERM)
	expectText(t, home.kubectl("get", "secrets", "-o", "jsonpath={.items[*].data}"), fmt.Sprint(job.ID()))

	writeFile(t, g.dir+"/booted", "")
	next := g.Start(config)
	job.Expect(rig.Want{Once: []string{"Running with berth", "ran once"}})
	home.expectNo("secrets")
	next.Stop(syscall.SIGQUIT)
	home.expectNo("leases")
}

func TestAPodThatGoesBetweenTwoManagersStillFailsItsJob(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	leaving := c.Start(rig.Config{})
	job, _ := c.gated()
	leaving.Stop(syscall.SIGTERM)
	c.deleteByForce(c.podOf(job).Name)
	c.eventually("the job's Secret to go", func() bool { return c.kubectl("get", "secrets", "-l", "berth-ci.github.io/job", "-o", "name") == "" })
	c.Start(rig.Config{})
	job.Expect(systemFailure("was deleted while the runner had no manager"))
	c.expectNo("secrets")
}

func TestAPodThatGoesWhileGitLabIsAwayStillFailsItsJobAfterAKill(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	doomed := c.Start(rig.Config{})
	job, _ := c.gated()
	c.GitLab.SetOutage(gitlabsim.BadGateway)
	c.deleteByForce(c.podOf(job).Name)
	doomed.WaitLog("Job failed")
	c.eventually("the job's Secret to go", func() bool { return c.kubectl("get", "secrets", "-l", "berth-ci.github.io/job", "-o", "name") == "" })
	doomed.Kill()
	c.GitLab.SetOutage(gitlabsim.None)
	c.Start(rig.Config{})
	job.Expect(systemFailure())
	c.expectNo("secrets")
}

func TestAManagerThatResumesSaysNothingOfTheJobsThatItHasLost(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	for name, newRig := range map[string]func(*testing.T) *rig.Rig{
		"docker":     func(t *testing.T) *rig.Rig { return newEngine(t).Rig },
		"kubernetes": func(t *testing.T) *rig.Rig { return newCluster(t).Rig },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			paused := r.Start(rig.Config{Concurrent: 2})
			ended := r.Script("echo started", "sleep 600").AwaitLine("started")
			running := r.Script("echo started", "sleep 600").AwaitLine("started")
			paused.Signal(syscall.SIGSTOP)
			survivor := r.Start(rig.Config{})
			rig.Eventually(t, "the adoptions", func() bool { return adopted(survivor) == 2 })
			ended.Abort()
			survivor.WaitLog("Job failed")

			before := len(paused.Log())
			paused.Signal(syscall.SIGCONT)
			paused.WaitLog("Starting over")
			time.Sleep(5 * time.Second) // for it to say what it should not
			if since := paused.Log()[before:]; strings.Contains(since, "job=") {
				t.Errorf("the manager said after its pause:\n%s", since)
			}
			if state := running.Snapshot().State; state != gitlab.Running {
				t.Errorf("the job that still runs is %s", state)
			}
			running.Abort()
			survivor.Stop(syscall.SIGQUIT)
			r.Script("true").Expect(rig.Want{})
		})
	}
}
