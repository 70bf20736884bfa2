package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/operator/desired"
	"github.com/berth-ci/berth/internal/status"
)

// managerPodSelectors match the chart's pods and the operator's managers, and no pod twice.
var managerPodSelectors = []string{"app.kubernetes.io/name=berth,!" + desired.LabelKind, desired.LabelKind}

// askPods asks the managers in the client's namespace through the API server, with the caller's own rights.
func askPods(ctx context.Context, client *kubeapi.Client, path string) (status.Answers, error) {
	var managers []status.Endpoint
	for _, selector := range managerPodSelectors {
		var pods corev1.PodList
		err := client.Do(ctx, kubeapi.Request{Call: kubeapi.ListPods, Options: &metav1.ListOptions{LabelSelector: selector}, Into: &pods})
		if err != nil {
			return status.Answers{}, client.WithLocation(withRightsNeeded(err))
		}
		for i := range pods.Items {
			if port, isManager := statusPort(&pods.Items[i]); isManager {
				managers = append(managers, podEndpoint(client, &pods.Items[i], port))
			}
		}
	}
	if len(managers) == 0 {
		return status.Answers{}, client.WithLocation(errors.New("no manager of the chart or the operator is running there; " +
			"--namespace is that of the managers' pods, which may not be that of the jobs"))
	}
	answers := status.Ask(ctx, managers, path)
	if at := slices.IndexFunc(answers.Failures, apierrors.IsForbidden); at >= 0 && len(answers.Reports) == 0 {
		return status.Answers{}, client.WithLocation(withRightsNeeded(answers.Failures[at]))
	}
	return answers, nil
}

func withRightsNeeded(err error) error {
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("you need the rights to list pods and to get pods/proxy there: %w", err)
	}
	return err
}

// statusPort returns the port of the pod's manager, if it runs one. The operator's own pod has the chart's labels too.
func statusPort(pod *corev1.Pod) (port int32, isManager bool) {
	if pod.Status.Phase != corev1.PodRunning {
		return 0, false
	}
	for _, container := range pod.Spec.Containers {
		if len(container.Command) > 1 && container.Command[0] == "/usr/bin/berth" && container.Command[1] == "run" && len(container.Ports) > 0 {
			return container.Ports[0].ContainerPort, true
		}
	}
	return 0, false
}

func podEndpoint(client *kubeapi.Client, pod *corev1.Pod, port int32) status.Endpoint {
	return func(ctx context.Context, path string) (report status.Report, err error) {
		ctx, cancel := context.WithTimeout(ctx, kubeapi.CallTimeout)
		defer cancel()
		body, err := client.GetFromPod(ctx, pod.Name, port, path)
		if err == nil {
			defer body.Close()
			report, err = status.ReadReport(body, net.JoinHostPort(pod.Status.PodIP, fmt.Sprint(port)))
		}
		if err != nil {
			return report, fmt.Errorf("pod %s: %w", pod.Name, err)
		}
		return report, nil
	}
}
