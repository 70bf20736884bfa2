package debug

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/jobexec"
	"github.com/berth-ci/berth/internal/kubeconfig"
)

// Cluster is a Kubernetes cluster. With empty settings it is the one that kubectl would use.
// Settings with no namespace stand for the context's, and then for all, if the caller may list their pods.
type Cluster struct {
	Settings *config.Kubernetes
	Log      *slog.Logger
}

func (c Cluster) find(ctx context.Context, jobID int64) ([]Job, error) {
	client, isAnywhere, err := c.connect()
	if err != nil {
		return nil, err
	}
	searched := "the namespace " + client.Namespace
	pods, err := listPods(ctx, client, jobID)
	if len(pods) == 0 && isAnywhere {
		if all, allErr := listPods(ctx, client.InNamespace(metav1.NamespaceAll), jobID); allErr == nil {
			pods, err, searched = all, nil, "any namespace"
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the cluster %s: %w", client.Host, err)
	}
	if len(pods) == 0 {
		return nil, fmt.Errorf("it has no pod in %s of the cluster %s", searched, client.Host)
	}
	var found []Job
	for _, pod := range pods {
		found = append(found, Job{
			Name:        pod.Name,
			Where:       fmt.Sprintf("in the pod %s/%s", pod.Namespace, pod.Name),
			unavailable: whyNoBuildContainer(pod.Status),
			exec: func(ctx context.Context, command jobexec.Command) (int, error) {
				command.Argv = job.DebugArgs(command.Argv...)
				return client.InNamespace(pod.Namespace).Exec(ctx, pod.Name, jobpod.BuildName, command)
			},
		})
	}
	return found, nil
}

// connect returns a client for the namespace to search first, and whether the job may be in any other.
func (c Cluster) connect() (_ *kubeapi.Client, isAnywhere bool, err error) {
	settings := *c.Settings
	if settings.Namespace == "" {
		isAnywhere = true
		loader := kubeconfig.New(settings.Kubeconfig, settings.Context)
		settings.Namespace, err = loader.Namespace()
		if clientcmd.IsEmptyConfig(err) {
			return nil, false, errNoCluster
		}
		if err != nil {
			return nil, false, fmt.Errorf("reading the kubeconfig: %w", err)
		}
	}
	address := kubeapi.AddressOf(&settings)
	client, err := kubeapi.NewDialer(c.Log, prometheus.NewRegistry()).Dial(address)
	return client, isAnywhere || address.Scope == kubeapi.AllNamespaces, err
}

var errNoCluster = errors.New("no cluster is configured in $KUBECONFIG or ~/.kube/config")

func listPods(ctx context.Context, client *kubeapi.Client, jobID int64) ([]corev1.Pod, error) {
	var list corev1.PodList
	options := &metav1.ListOptions{LabelSelector: fmt.Sprintf("%s=%d", jobpod.JobLabel, jobID)}
	err := client.Do(ctx, kubeapi.Request{Call: kubeapi.ListPods, Options: options, Into: &list})
	return list.Items, err
}

// whyNoBuildContainer returns nil if a pod's build container is running.
func whyNoBuildContainer(status corev1.PodStatus) error {
	var state corev1.ContainerState
	if i := slices.IndexFunc(status.ContainerStatuses, func(each corev1.ContainerStatus) bool { return each.Name == jobpod.BuildName }); i >= 0 {
		state = status.ContainerStatuses[i].State
	}
	switch {
	case state.Terminated != nil, status.Phase == corev1.PodFailed:
		return errEnded
	case state.Running == nil:
		return errNotStarted
	}
	return nil
}
