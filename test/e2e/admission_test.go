//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/test/rig"
)

var admissionSeed = flag.Uint64("admission.seed", 1, "seed of the random pods and quotas")

// dice makes pods and quotas that are valid, and otherwise as odd as can be.
type dice struct {
	*rand.Rand
	classes []string
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) amount(name corev1.ResourceName, most int) resource.Quantity {
	n := d.IntN(most + 1)
	switch {
	case strings.HasSuffix(string(name), "cpu"):
		return resource.MustParse(fmt.Sprint(n*250, "m"))
	case strings.Contains(string(name), "hugepages"):
		return resource.MustParse(fmt.Sprint(2*n, "Mi"))
	case strings.HasSuffix(string(name), "memory"), strings.HasSuffix(string(name), "storage"):
		return resource.MustParse(fmt.Sprint(n, pick(d, "Gi", "G", ".5Gi")))
	}
	return resource.MustParse(fmt.Sprint(n))
}

func (d dice) container(name string, bestEffort bool) corev1.Container {
	wants := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	for _, name := range []corev1.ResourceName{"cpu", "memory", "ephemeral-storage", "example.com/gpu", "hugepages-2Mi"} {
		compute := name == "cpu" || name == "memory"
		if bestEffort && (compute || name == "hugepages-2Mi") || !compute && d.IntN(3) > 0 {
			continue
		}
		limit := d.amount(name, 3)
		wants.Limits[name] = limit
		if request := d.amount(name, 2); compute && request.Cmp(limit) <= 0 {
			wants.Requests[name] = request
		}
	}
	return corev1.Container{Name: name, Image: busybox, Resources: wants}
}

func (d dice) pod(name string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{
		SchedulerName: "none", PriorityClassName: pick(d, "", d.classes[0], d.classes[1]), ActiveDeadlineSeconds: pick(d, nil, new(int64(3600))),
		RuntimeClassName: pick(d, nil, nil, &d.classes[0]),
	}}
	bestEffort := d.IntN(5) == 0
	for i := range 1 + d.IntN(3) {
		pod.Spec.Containers = append(pod.Spec.Containers, d.container(fmt.Sprint("c", i), bestEffort))
	}
	for i := range d.IntN(3) {
		container := d.container(fmt.Sprint("i", i), bestEffort)
		container.RestartPolicy = pick(d, nil, new(corev1.ContainerRestartPolicyAlways))
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, container)
	}
	if !bestEffort && d.IntN(6) == 0 {
		whole := corev1.ResourceList{"cpu": resource.MustParse("4"), "memory": resource.MustParse("18Gi")}
		pod.Spec.Resources = &corev1.ResourceRequirements{Requests: whole, Limits: whole}
	}
	if d.IntN(4) == 0 {
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: "zone", Namespaces: pick(d, nil, []string{"other"})}},
		}}
	}
	return pod
}

func (d dice) quota(name string) *corev1.ResourceQuota {
	spec := corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{}}
	names := []corev1.ResourceName{"pods", "count/pods", "cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory", "requests.example.com/gpu"}
	switch d.IntN(5) {
	case 0:
		spec.Scopes = []corev1.ResourceQuotaScope{pick[corev1.ResourceQuotaScope](d, "Terminating", "NotTerminating", "NotBestEffort", "CrossNamespacePodAffinity")}
	case 1:
		spec.Scopes, names = []corev1.ResourceQuotaScope{"BestEffort"}, names[:1]
	case 2:
		scope := corev1.ScopedResourceSelectorRequirement{ScopeName: "PriorityClass", Operator: pick[corev1.ScopeSelectorOperator](d, "In", "NotIn", "Exists", "DoesNotExist")}
		if strings.HasSuffix(string(scope.Operator), "In") {
			scope.Values = d.classes[:1]
		}
		spec.ScopeSelector = &corev1.ScopeSelector{MatchExpressions: []corev1.ScopedResourceSelectorRequirement{scope}}
	default:
		names = append(names, "ephemeral-storage", "limits.ephemeral-storage", "hugepages-2Mi", "requests.hugepages-2Mi")
	}
	for range 1 + d.IntN(2) {
		name := pick(d, names...)
		spec.Hard[name] = d.amount(name, 20)
	}
	return &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
}

// call acts as the administrator. It returns the server's message if that refuses.
func call[T any](c *cluster, method, path string, body any) (answer T, refusal string) {
	c.T.Helper()
	encoded, _ := json.Marshal(body)
	request, _ := http.NewRequest(method, apiServer+"/api/v1/namespaces/"+c.namespace+"/"+path, bytes.NewReader(encoded))
	request.Header.Set("Content-Type", "application/json")
	response, err := adminClient(c.T).Do(request)
	if err != nil {
		c.T.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	if response.StatusCode >= 300 || json.Unmarshal(text, &answer) != nil {
		return answer, string(text)
	}
	return answer, ""
}

func TestTheArithmeticAgreesWithAdmission(t *testing.T) {
	t.Parallel()
	unlimited := newCluster(t) // which shows each pod as admission would leave it
	d := dice{rand.New(rand.NewPCG(*admissionSeed, 0)), []string{unlimited.namespace, unlimited.namespace + "-b"}}
	unlimited.applyGlobal(fmt.Sprintf(`{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: %[1]s}, value: 1}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: %[2]s}, value: 2}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: %[1]s}, handler: runc, overhead: {podFixed: {cpu: 100m, memory: 1Gi}}}`, d.classes[0], d.classes[1]))

	c, verdicts := newCluster(t), map[bool]int{}
	for round := range 25 {
		var view capacity.View
		for i := range 1 + d.IntN(3) {
			if _, refusal := call[corev1.ResourceQuota](c, "POST", "resourcequotas", d.quota(fmt.Sprint("q", i))); refusal != "" {
				t.Fatal(refusal)
			}
		}
		for i := range 12 {
			pod := d.pod(fmt.Sprint("p", round, "-", i))
			model, refusal := call[corev1.Pod](unlimited, "POST", "pods?dryRun=All", pod)
			if refusal != "" {
				t.Fatal(refusal)
			}
			view.Quotas = c.settledQuotas(view.Pods)
			size := capacity.SizeOf(&model)
			_, _, short := capacity.NewAllocator("a", 1).Reserve(view, size)
			if refusal = c.admit(pod, short == nil); strings.Contains(refusal, "must specify") {
				continue // a pod that lacks a request is invalid rather than too large
			}
			if verdicts[refusal == ""]++; (short == nil) != (refusal == "") {
				t.Fatalf("seed %d, pod %s of size %v: the arithmetic says %+v, and admission %q", *admissionSeed, pod.Name, size, short, refusal)
			}
			if refusal == "" {
				view.Pods = view.Pods.Plus(size)
			}
		}
		call[metav1.List](c, "DELETE", "resourcequotas", metav1.DeleteOptions{})
		call[metav1.List](c, "DELETE", "pods", metav1.DeleteOptions{})
	}
	if t.Logf("admitted: %v", verdicts); verdicts[true] < 50 || verdicts[false] < 50 {
		t.Error("one of the verdicts is too rare to prove anything")
	}
}

// admissionLag is how long admission may take to see a change of a quota, which it reads from a cache of its own.
const admissionLag = 10 * time.Second

// admit returns admission's refusal of the pod, if any. It asks again for admissionLag while the answer is not the expected one.
// A pod that should not fit is a dry run, so that a wrong answer leaves nothing behind.
func (c *cluster) admit(pod *corev1.Pod, shouldFit bool) (refusal string) {
	c.T.Helper()
	path := "pods?dryRun=All"
	if shouldFit {
		path = "pods"
	}
	deadline := time.Now().Add(admissionLag)
	for {
		_, refusal = call[corev1.Pod](c, "POST", path, pod)
		isExpected := refusal == ""
		if !shouldFit {
			isExpected = strings.Contains(refusal, "exceeded quota")
		}
		if isExpected || strings.Contains(refusal, "must specify") || time.Now().After(deadline) {
			return refusal
		}
		time.Sleep(100 * time.Millisecond)
	}
}

const recountInterval = 10 * time.Second

// recreateQuotas makes the controller count again. If it has counted from a cache that lacked the newest pod, it would not for five minutes.
func (c *cluster) recreateQuotas(quotas []corev1.ResourceQuota) {
	c.T.Helper()
	call[metav1.List](c, "DELETE", "resourcequotas", metav1.DeleteOptions{})
	for _, quota := range quotas {
		fresh := corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: quota.Name}, Spec: quota.Spec}
		if _, refusal := call[corev1.ResourceQuota](c, "POST", "resourcequotas", fresh); refusal != "" {
			c.T.Fatal(refusal)
		}
	}
}

// settledQuotas waits until the controller's sums are those of the arithmetic, and so checks them too.
func (c *cluster) settledQuotas(pods capacity.Load) (quotas capacity.Quotas) {
	c.T.Helper()
	recountAt := time.Now().Add(recountInterval)
	rig.Eventually(c.T, "the quotas' status to agree with the arithmetic", func() bool {
		list, _ := call[corev1.ResourceQuotaList](c, "GET", "resourcequotas", nil)
		if time.Now().After(recountAt) {
			c.recreateQuotas(list.Items)
			recountAt = time.Now().Add(recountInterval)
			return false
		}
		quotas = nil
		for _, quota := range list.Items {
			if quotas = append(quotas, capacity.NewQuota(&quota)); len(quota.Status.Used) < len(quota.Spec.Hard) {
				return false
			}
		}
		return !capacity.View{Quotas: quotas, Pods: pods}.Lags(pods...)
	})
	return quotas
}
