// Package kubetest sets up tests of the executor's packages: a runner entry, its client of a kubefake.Server, and its objects.
package kubetest

import (
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/prometheus/client_golang/prometheus"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/job"
)

// The names that all tests use.
const (
	Namespace           = "ci"
	Owner     job.Owner = "0123456789"
)

// Log discards what it is given.
var Log = slog.New(slog.DiscardHandler)

// Settings returns an entry whose jobs request one CPU, with those further lines in [runners.kubernetes].
func Settings(t *testing.T, lines ...string) executor.Settings {
	t.Helper()
	text := `
[[runners]]
name = "fleet"
executor = "kubernetes"
token = "glrt-abcdefghijkl"
[runners.kubernetes]
host = "http://cluster.invalid"
namespace = "ci"
image = "alpine:3"
cpu_request = "1"
` + strings.Join(lines, "\n")
	loaded, findings, err := config.ParseTemplate("config.toml", []byte(text))
	if err != nil || slices.ContainsFunc(findings, func(f config.Finding) bool { return f.Code == config.CodeUnknownKey }) {
		t.Fatal(err, findings)
	}
	return executor.Settings{
		Runner:        &loaded.Runners[0],
		AgentImage:    "berth:1",
		Owner:         Owner,
		CheckInterval: 3 * time.Second,
		Log:           Log,
	}
}

// Dial returns a client for Namespace, all of whose requests go to the connection.
func Dial(t *testing.T, connection *kubefake.Connection) *kubeapi.Client {
	t.Helper()
	dialer := kubeapi.NewDialer(Log, prometheus.NewRegistry())
	dialer.Transport = connection
	client, err := dialer.Dial(kubeapi.AddressOf(&config.Kubernetes{Host: "http://cluster.invalid", Namespace: Namespace}))
	Must(t, err)
	return client
}

// Deny takes away the connection's rights to those resources.
func Deny(connection *kubefake.Connection, resources ...string) {
	connection.Deny(func(r kubefake.Request) bool { return slices.Contains(resources, r.Resource) })
}

// Requests returns the connection's requests since the last call, as in "create pods".
func Requests(connection *kubefake.Connection) []string {
	var requests []string
	for _, r := range connection.TakeRequests() {
		requests = append(requests, r.String())
	}
	return requests
}

// Pod returns a pod that is no job's, and requests one CPU.
func Pod(name string) *corev1.Pod {
	requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: Namespace},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: jobpod.BuildName, Resources: corev1.ResourceRequirements{Requests: requests}}}},
	}
}

// JobPod returns a pod that one of Owner's managers has created for a job.
func JobPod(name, manager string) *corev1.Pod {
	pod := Pod(name)
	pod.Labels = map[string]string{jobpod.OwnerLabel: string(Owner), jobpod.ManagerLabel: manager}
	return pod
}

// Lease returns a Lease that one of Owner's managers holds, and has just renewed.
func Lease(manager string) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: manager, Namespace: Namespace, Labels: map[string]string{jobpod.OwnerLabel: string(Owner)}},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &manager, RenewTime: new(metav1.NowMicro())},
	}
}

// Quota returns the quota "jobs", which limits one resource.
func Quota(name corev1.ResourceName, hard string) *corev1.ResourceQuota {
	return &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "jobs", Namespace: Namespace},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{name: resource.MustParse(hard)}},
	}
}

// NewServer returns a cluster with those objects.
func NewServer(t *testing.T, objects ...kubefake.Object) *kubefake.Server {
	t.Helper()
	server := kubefake.NewServer()
	for _, object := range objects {
		Must(t, server.Create(object))
	}
	return server
}

// Advance moves synctest's clock on, and lets everything that is then due happen.
func Advance(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// Must stops the test at an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantEqual fails the test if the values differ. Empty slices and maps equal nil.
func WantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// WantError fails the test unless there is an error with that text in it.
func WantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}
