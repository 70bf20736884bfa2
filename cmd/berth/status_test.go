package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/operator/desired"
	"github.com/berth-ci/berth/internal/status"
)

// nobodyListens is an address that refuses connections.
const nobodyListens = "127.0.0.1:1"

// managerWithJob serves the status of a manager that has ended one job, and has that trouble.
func managerWithJob(host string, id int64, trouble string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		report := status.NewReport("r_shared", status.Running)
		report.Managers[0].Host = host
		report.Concurrent = 1
		report.Runners = []status.Runner{{Name: "ci", Trouble: trouble, Cells: []status.Cell{{State: status.Taking}}}}
		report.ApplyLimits()
		since := time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC)
		project := status.ProjectUsage{ProjectKey: status.ProjectKey{Project: "web/shop"}, Totals: status.Totals{Jobs: 1}}
		report.Usage = &status.Usage{Since: since, Projects: []status.ProjectUsage{project}}
		report.Lookup = &status.Lookup{Since: since}
		if r.URL.Query().Get("job") == fmt.Sprint(id) {
			report.Lookup.Jobs = []status.JobDetail{{Job: status.Job{ID: id}, Runner: "ci", Ended: report.Time}}
		}
		_ = json.NewEncoder(w).Encode(report)
	}
}

func serveOnLoopback(t *testing.T, handler http.Handler) (address string) {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// newManagerPod is a shell in the pod ci-a, whose manager has had job 1. Its release has that manager and the other Services.
func newManagerPod(t *testing.T, services ...string) workstation {
	t.Helper()
	w := newWorkstation(t, gitlabsim.Options{})
	own := serveOnLoopback(t, managerWithJob("ci-a", 1, ""))
	t.Setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
	t.Setenv("LISTEN_ADDRESS", own)
	if len(services) > 0 {
		w.write(servicesFileName, strings.ReplaceAll(strings.Join(services, "\n"), "OWN", own))
	}
	return w
}

func TestInAPodTheWholeReleaseIsAsked(t *testing.T) {
	w := newManagerPod(t, "OWN", serveOnLoopback(t, managerWithJob("ci-b", 2, "")))
	w.succeeds("why 2", "succeeded", "on manager ci-b")
	w.succeeds("why 3", "Asked 2 managers. Answers came from: ci-a, ci-b.")
	w.succeeds("status --format csv", "web/shop,,2,", "covers 2 of the 2 managers asked, and jobs that ended since 2026-03-04 12:00 UTC")
	w.succeeds("status --projects", "managers: 2", "covers 2 of the 2 managers asked")
}

func TestProbesAndScriptsInAPodAreAboutItsOwnManager(t *testing.T) {
	w := newManagerPod(t, "OWN", serveOnLoopback(t, managerWithJob("ci-b", 2, "no route")), nobodyListens)
	w.succeeds("status", "DEGRADED", "ci-b", "A manager did not answer")
	if output := w.succeeds("status --format json", "ci-a", "Only this pod's manager is asked"); strings.Contains(output, "ci-b") {
		t.Errorf("the JSON has another pod's manager:\n%s", output)
	}
	w.fails("status --format csv", "covers 2 of the 3 managers asked", nobodyListens)
	w.fails("why 3", "The job may be with the 1 manager that did not answer.")
	t.Setenv("LISTEN_ADDRESS", nobodyListens)
	w.fails("status", "ci-b", nobodyListens)
}

func TestAPodThatCannotFindTheOthersSaysSo(t *testing.T) {
	const invalidName = "no..name:9252" // the resolver refuses it without a query
	newManagerPod(t, invalidName).succeeds("why 2", "DNS has no address for "+invalidName+". Only this pod's manager is asked", "Asked 1 manager.")
	newManagerPod(t, "OWN", invalidName).succeeds("status", "any other managers there are not asked")
	newManagerPod(t).succeeds("status --format csv", "Only this pod's manager is asked", "covers 1 of the 1 manager asked")
}

// namespaceFlagsOf returns the flags for an API server that has those pods in the namespace ci, and proxies to those routes.
func namespaceFlagsOf(w workstation, pods []corev1.Pod, proxied map[string]http.HandlerFunc) string {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /api/v1/namespaces/ci/pods", func(out http.ResponseWriter, r *http.Request) {
		selector, err := labels.Parse(r.URL.Query().Get("labelSelector"))
		if err != nil {
			http.Error(out, err.Error(), http.StatusBadRequest)
			return
		}
		list := corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}}
		for _, pod := range pods {
			if selector.Matches(labels.Set(pod.Labels)) {
				list.Items = append(list.Items, pod)
			}
		}
		out.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(out).Encode(list)
	})
	for target, handler := range proxied {
		routes.Handle("GET /api/v1/namespaces/ci/pods/"+target+"/proxy/status.json", handler)
	}
	routes.HandleFunc("/", func(out http.ResponseWriter, _ *http.Request) { out.WriteHeader(http.StatusForbidden) })
	return " --namespace ci --context c --kubeconfig " + w.write("kubeconfig", fmt.Sprintf(
		"{apiVersion: v1, kind: Config, clusters: [{name: c, cluster: {server: 'http://%s'}}], contexts: [{name: c, context: {cluster: c}}]}",
		serveOnLoopback(w.T, routes)))
}

func berthPod(name, command string, phase corev1.PodPhase, podLabels map[string]string) corev1.Pod {
	container := corev1.Container{Command: []string{"/usr/bin/berth", command}, Ports: []corev1.ContainerPort{{ContainerPort: 9000}}}
	return corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: podLabels},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "sidecar"}, container}},
		Status:     corev1.PodStatus{Phase: phase},
	}
}

func TestANamespacesManagersAreAskedThroughTheAPIServer(t *testing.T) {
	w := newWorkstation(t, gitlabsim.Options{})
	ofChart := map[string]string{"app.kubernetes.io/name": "berth"}
	pods := []corev1.Pod{
		berthPod("chart", "run", corev1.PodRunning, ofChart),
		berthPod("runner", "run", corev1.PodRunning, map[string]string{desired.LabelKind: "Runner"}),
		berthPod("operator", "operator", corev1.PodRunning, ofChart),
		berthPod("evicted", "run", corev1.PodFailed, ofChart),
	}
	flags := namespaceFlagsOf(w, pods, map[string]http.HandlerFunc{
		"chart:9000":  managerWithJob("chart", 1, ""),
		"runner:9000": managerWithJob("runner", 2, ""),
	})
	w.succeeds("status"+flags, "managers: 2")
	w.succeeds("why 2"+flags, "on manager runner")

	const rights = "you need the rights to list pods and to get pods/proxy"
	w.fails("status"+flags+" --namespace other", "namespace other", rights)
	w.fails("why 2"+namespaceFlagsOf(w, pods, nil), "namespace ci", rights)
	w.fails("status"+namespaceFlagsOf(w, pods[2:], nil), "no manager of the chart or the operator is running there")
}

func TestASearchThatFindsNoManagerPointsToNamespace(t *testing.T) {
	w := newWorkstation(t, gitlabsim.Options{})
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("LISTEN_ADDRESS", nobodyListens)
	w.fails("why 1012", "no manager answers on this machine. For managers in Kubernetes, add --namespace")
	w.fails("why 1012 --context prod", "need --namespace")
	w.fails("status --namespace ci "+nobodyListens, "not both")
}

func TestAPauseThatNobodyConfirmsCanNameTheManagersRunners(t *testing.T) {
	w := newWorkstation(t, gitlabsim.Options{})
	pods := []corev1.Pod{berthPod("chart", "run", corev1.PodRunning, map[string]string{"app.kubernetes.io/name": "berth"})}
	describe := func(proxied map[string]http.HandlerFunc) string {
		flags := strings.Fields(namespaceFlagsOf(w, pods, proxied))
		search, err := (&managerSearchFlags{cluster: config.Kubernetes{Namespace: "ci", Context: "c", Kubeconfig: flags[len(flags)-1]}}).open(nil)
		if err != nil {
			t.Fatal(err)
		}
		return describeManagersRunners(t.Context(), search.namespace)
	}
	manager := func(out http.ResponseWriter, _ *http.Request) {
		report := status.NewReport("r_shared", status.Running)
		report.Runners = []status.Runner{{Name: "plain", Cells: []status.Cell{{}}}, {Name: "linux", Cells: []status.Cell{{Name: "eu-1"}, {Name: "eu-2"}}}}
		_ = json.NewEncoder(out).Encode(report)
	}

	const want = `have runner "plain", runner "linux" with the cells ["eu-1" "eu-2"]`
	if got := describe(map[string]http.HandlerFunc{"chart:9000": manager}); !strings.HasSuffix(got, want) {
		t.Errorf("got %q, want %q at its end", got, want)
	}
	if got := describe(nil); got != "" {
		t.Errorf("without the right to ask, got %q", got)
	}
}
