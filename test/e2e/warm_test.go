//go:build e2e

package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"path"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

const (
	warmLine    = "Using a warm pod"
	safeToEvict = "cluster-autoscaler.kubernetes.io/safe-to-evict"
)

func (c *cluster) idlePods() []corev1.Pod {
	c.T.Helper()
	return c.pods("-l", fmt.Sprint("berth-ci.github.io/runner=warm-", c.owner()))
}

// awaitWarm waits until a manager sees that many pods that a job could take.
func awaitWarm(t *testing.T, manager *rig.Manager, count int) {
	t.Helper()
	rig.Eventually(t, fmt.Sprint(count, " warm pods"), func() bool {
		_, report := manager.Get("/status.json")
		return strings.Contains(strings.Join(strings.Fields(report), ""), fmt.Sprintf(`"warm_pods":{"ready":%d,`, count))
	})
}

// startWarm starts a job once that many warm pods are ready, and waits until it has reached its script or ended.
// A kubelet that is busy with a pod can miss its claim, and the job then rightly gets a new pod. Such a job is replaced by another.
func (c *cluster) startWarm(manager *rig.Manager, ready int, spec gitlabsim.Spec) rig.Job {
	c.T.Helper()
	const maxMissedClaims = 3
	for range maxMissedClaims {
		awaitWarm(c.T, manager, ready)
		job := c.Enqueue(spec)
		c.eventually("the job's script", func() bool {
			got := job.Snapshot()
			return strings.Contains(got.Text(), `Executing "step_script"`) || !got.Finished.IsZero()
		})
		missedClaim := regexp.MustCompile(fmt.Sprintf(`Job is placed again.* job=%d .*in this warm pod`, job.ID()))
		if !missedClaim.MatchString(manager.Log()) {
			return job
		}
		job.Cancel()
		c.expectNo("secrets")
	}
	c.T.Fatalf("the kubelet has missed %d claims in a row", maxMissedClaims)
	return rig.Job{}
}

func scriptJob(entries ...string) gitlabsim.Spec { return gitlabsim.Spec{Script: entries} }

// This test runs alone, since a job whose claim is slow is also written to the journal.
func TestAWarmJobCostsFourRequestsWithItsPods(t *testing.T) {
	c := newCluster(t)
	manager := c.Start(rig.Config{Table: "warm_pods = 1"}, withMetrics...)
	got := c.startWarm(manager, 1, scriptJob(`echo "claim: ${BERTH_WARM_CLAIM-unset}"`)).Expect(rig.Want{Lines: []string{warmLine, "claim: unset"}})
	awaitWarm(t, manager, 1)
	c.expectNo("secrets")
	counts := c.counts(got.Queued)
	delete(counts, "patch leases")
	if diff := cmp.Diff(map[string]int{"create secrets": 1, "patch pods": 1, "delete pods": 1, "create pods": 1}, counts); diff != "" {
		t.Errorf("requests (-want +got):\n%s", diff)
	}
	manager.Stop(syscall.SIGTERM)
	c.expectNo("pods,leases")
}

func TestAClaimedPodIsAnOrdinaryJobPod(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	first := c.Start(rig.Config{Table: `warm_pods = 1
pod_labels = {team = "ci", project = "$CI_PROJECT_ID"}`}, withMetrics...)
	awaitWarm(t, first, 1)
	idle := c.idlePods()[0]
	if _, hasProject := idle.Labels["project"]; hasProject || idle.Labels["team"] != "ci" || idle.Annotations[safeToEvict] != "true" {
		t.Errorf("an idle pod has the labels %v and the annotations %v", idle.Labels, idle.Annotations)
	}
	c.expectNo("secrets")

	job := c.startWarm(first, 1, gatedJob)
	open := c.awaitGate(job)
	pod := c.podOf(job)
	if strings.Contains(pod.Name, fmt.Sprint(job.ID())) || pod.Labels["project"] == "" || pod.Annotations[safeToEvict] != "" ||
		pod.Annotations["karpenter.sh/do-not-disrupt"] != "true" || *pod.Spec.ActiveDeadlineSeconds > 24*60*60 {
		t.Errorf("the job has the pod %s with a deadline of %d s, the labels %v and the annotations %v",
			pod.Name, *pod.Spec.ActiveDeadlineSeconds, pod.Labels, pod.Annotations)
	}
	awaitWarm(t, first, 1)
	status, _ := c.Command("status", first.URL()).CombinedOutput()
	expectText(t, string(status), fmt.Sprintf("warm pods: 1 of 1 ready; %d of ", strings.Count(first.Log(), "Job accepted")))

	first.Stop(syscall.SIGTERM)
	if left := c.idlePods(); len(left) > 0 {
		t.Errorf("the last manager has left %d idle pods", len(left))
	}
	heir := c.Start(rig.Config{})
	c.eventually("the adoption", func() bool { return adopted(heir) == 1 })
	open()
	expectWhole(t, job)
	c.expectNo("pods,secrets")
}

func TestAWarmPodTakesAnotherImageOnlyAsANewPodWould(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	manager := c.Start(rig.Config{Table: "warm_pods = 1"}, withMetrics...)
	public := serveImage(t, "bin/sh", staticShell(t), nil)
	private := serveImage(t, "bin/sh", staticShell(t), needsLogin)
	registry, _, _ := strings.Cut(private, "/")
	login := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, registry, base64.StdEncoding.EncodeToString([]byte("ci:registry-password")))
	for _, test := range []struct {
		spec gitlabsim.Spec
		want rig.Want
	}{
		{gitlabsim.Spec{Image: public}, rig.Want{Lines: []string{warmLine, "image: " + runtime.GOARCH + " unset"}}},
		{gitlabsim.Spec{Image: private}, rig.Want{State: gitlab.Failed, Once: []string{"credentials for its registry"}, Lacks: []string{warmLine}}},
		{
			gitlabsim.Spec{Image: private, Variables: []gitlab.Variable{{Key: "DOCKER_AUTH_CONFIG", Value: login}}},
			rig.Want{Lines: []string{"Not using a warm pod, since the job's image needs other registry logins"}},
		},
	} {
		test.spec.Script = []string{`echo "image: $ARCHITECTURE ${BERTH_WARM_CLAIM-unset}"`}
		c.startWarm(manager, 1, test.spec).Expect(test.want)
	}
	manager.Stop(syscall.SIGQUIT)
	c.expectNo("pods,secrets")
}

func TestUnderPullPolicyAlwaysAWarmJobGetsWhatItsTagNamesNow(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	content := repository{}
	old := content.addImage(t, runtime.GOARCH, "bin/sh", staticShell(t))
	current := content.addImage(t, runtime.GOARCH, "bin/sh", staticShell(t), "new")
	content["manifests/1"] = old
	var tagMoved atomic.Bool
	image := content.serve(t, func(w http.ResponseWriter, r *http.Request) bool {
		if refused := needsLogin(w, r); refused || !tagMoved.Load() || !strings.HasSuffix(r.URL.Path, "/manifests/1") {
			return refused
		}
		http.Redirect(w, r, path.Join(path.Dir(r.URL.Path), digestOf(current)), http.StatusTemporaryRedirect)
		return true
	})
	registry, _, _ := strings.Cut(image, "/")
	// The node has the agent's image, and no registry does.
	c.Table = fmt.Sprintf(`namespace = %q
image = %q
warm_pods = 1
pod_spec = [{patch = '{"containers": [{"name": "build", "imagePullPolicy": "Always"}]}'}]
helper_image = %q`, c.namespace, image, serveImage(t, "bin/sh", staticShell(t), nil))
	manager := c.Start(rig.Config{Runner: fmt.Sprintf(`environment = ['GIT_STRATEGY=none', 'DOCKER_AUTH_CONFIG={"auths": {%q: {"auth": %q}}}']`,
		registry, base64.StdEncoding.EncodeToString([]byte("ci:registry-password")))}, withMetrics...)

	spec := scriptJob(`if [ -e /bin/new ]; then echo new image; else echo old image; fi`)
	c.startWarm(manager, 1, spec).Expect(rig.Want{Lines: []string{warmLine, "old image"}})
	awaitWarm(t, manager, 1)
	tagMoved.Store(true)
	c.startWarm(manager, 1, spec).Expect(rig.Want{Lines: []string{warmLine, "new image"}})
	manager.Stop(syscall.SIGQUIT)
	c.expectNo("pods,secrets")
}

func TestAJobWhoseSecretNeverReachesItsWarmPodGetsANewOne(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	proxy := c.proxyAPI()
	manager := c.Start(rig.Config{Table: "warm_pods = 1"}, withMetrics...)
	awaitWarm(t, manager, 1)
	var swallowed atomic.Bool
	proxy.setIntercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/secrets") && !swallowed.Swap(true) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.WriteHeader(http.StatusCreated)
			return
		}
		forward.ServeHTTP(w, r)
	})
	c.Script("echo 'ran' once").Expect(rig.Want{Once: []string{"ran once", "Running with berth"}, Lacks: []string{warmLine}})
	manager.WaitLog("its Secret has not arrived")
}

func TestWarmPodsThatFillAQuotaGiveItUpForAJobThatDoesNotFitThem(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.quota("jobs", "requests.memory: 128Mi", "")
	manager := c.Start(rig.Config{Table: smallJobs + "warm_pods = 2\nmemory_request_overwrite_max_allowed = '112Mi'"}, withMetrics...)
	awaitWarm(t, manager, 2)
	c.Enqueue(gitlabsim.Spec{Script: []string{"true"}, Variables: []gitlab.Variable{{Key: "KUBERNETES_MEMORY_REQUEST", Value: "112Mi"}}}).
		Expect(rig.Want{Lines: []string{"Not using a warm pod, since the job needs other requests or limits"}})
	c.startWarm(manager, 2, scriptJob("true")).Expect(rig.Want{Lines: []string{warmLine}})
	c.expectNoRejection()
}
