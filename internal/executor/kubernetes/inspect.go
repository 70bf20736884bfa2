package kubernetes

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/quota"
)

// Observation is one line of `berth check --live`: a check of the cluster that has passed, or a problem.
type Observation struct {
	// Key is the dotted key that it concerns, or empty.
	Key string
	// Severity applies unless Passed.
	Severity config.Severity
	Passed   bool
	Message  string
}

const settingsKey = "runners.kubernetes"

type observations []Observation

func (o *observations) pass(key, format string, args ...any) {
	*o = append(*o, Observation{Key: key, Passed: true, Message: fmt.Sprintf(format, args...)})
}

func (o *observations) report(severity config.Severity, key, format string, args ...any) {
	*o = append(*o, Observation{Key: key, Severity: severity, Message: fmt.Sprintf(format, args...)})
}

// Inspect asks the runner's cluster whether its jobs could run there. It changes nothing.
func (c *Clusters) Inspect(ctx context.Context, runner *config.Runner, agentImage string) []Observation {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	var found observations
	settings := &runner.Kubernetes
	client, err := c.dialer.Dial(kubeapi.AddressOf(settings))
	if err == nil {
		err = client.WithLocation(found.inspectAccess(ctx, client, settings))
	}
	if err != nil {
		found.report(config.SeverityError, settingsKey, "%v", err)
		return found
	}

	sizes, err := quota.NewReservationSizer(client, runner, cmp.Or(agentImage, "berth"))
	if err != nil {
		found.report(config.SeverityError, settingsKey, "there is no pod to try: %v", err)
		return found
	}
	nodes := found.inspectNodes(ctx, client, found.inspectPod(ctx, sizes))
	found.inspectQuotas(ctx, client, settings, sizes, nodes)
	return found
}

// inspectAccess reports the rights that are missing. Its error means that nothing more can be checked.
func (o *observations) inspectAccess(ctx context.Context, c *kubeapi.Client, settings *config.Kubernetes) error {
	features := slices.Concat(kubeapi.BaseFeatures, kubeapi.ConfiguredFeatures(settings))
	denied, err := c.CheckAccess(ctx, features...)
	if err != nil {
		return err
	}
	if err := denied.FatalError(); err != nil {
		return err
	}
	for _, feature := range features {
		if denied[feature] != nil && feature.Without != "" {
			o.report(config.SeverityWarning, settingsKey+".namespace", "missing RBAC: %s", denied.Describe(feature))
		}
	}
	if len(denied) == 0 {
		o.pass(settingsKey+".namespace", "RBAC allows every call in namespace %s of %s", c.Namespace, c.Host)
	}
	if kubeapi.AddressOf(settings).Scope != kubeapi.AllNamespaces {
		return nil
	}
	denied, err = c.InNamespace(metav1.NamespaceAll).CheckAccess(ctx, kubeapi.FeatureJobs)
	if len(denied) > 0 {
		o.report(config.SeverityWarning, settingsKey+".namespace", "missing RBAC: %s", kubeapi.WithoutClusterWideRights)
	}
	return err
}

// inspectPod makes a dry run of a job's pod. It returns the pod as admitted, which may have a longer node selector, or else as it was.
func (o *observations) inspectPod(ctx context.Context, sizes *quota.ReservationSizer) *corev1.Pod {
	pod := sizes.UsualPod()
	admitted, err := sizes.DryRunUsualPod(ctx)
	switch {
	case kubeapi.IsQuotaExceeded(err):
		o.report(config.SeverityInfo, settingsKey, "a quota has no room now, so the dry run of a job's pod proves less: %v", err)
		return pod
	case err != nil:
		o.report(config.SeverityError, settingsKey, "the API server would refuse a job's pod: %v", err)
		return pod
	}
	o.pass(settingsKey, "the API server accepts a job's pod in a dry run")
	// Admission refuses a pod that names a class which does not exist.
	if name := pod.Spec.PriorityClassName; name != "" {
		o.pass(settingsKey+".priority_class_name", "the PriorityClass %s exists", name)
	}
	if name := pod.Spec.RuntimeClassName; name != nil {
		o.pass(settingsKey+".runtime_class_name", "the RuntimeClass %s exists", *name)
	}
	return admitted
}

// inspectNodes reports whether any node could run the pod, and returns those that could.
func (o *observations) inspectNodes(ctx context.Context, c *kubeapi.Client, pod *corev1.Pod) (usable []corev1.Node) {
	var nodes corev1.NodeList
	options := &metav1.ListOptions{ResourceVersion: "0", LabelSelector: labels.Set(pod.Spec.NodeSelector).String()}
	if err := c.Do(ctx, kubeapi.Request{Call: kubeapi.ListNodes, Options: options, Into: &nodes}); err != nil {
		o.report(config.SeverityInfo, settingsKey+".node_selector", "%s: %v", kubeapi.FeatureNodeCheck.Without, err)
		return nil
	}
	var (
		matching      int
		blockingTaint corev1.Taint
	)
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	for _, node := range nodes.Items {
		if matches, _ := affinity.Match(&node); !matches { // the dry run has reported a malformed term
			continue
		}
		matching++
		taint, untolerated := scheduling.FindMatchingUntoleratedTaint(klog.Background(), node.Spec.Taints, pod.Spec.Tolerations,
			func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }, false)
		if untolerated {
			blockingTaint = taint
		} else {
			usable = append(usable, node)
		}
	}
	// These only warn, since an autoscaler may add such a node for the first job.
	switch {
	case len(usable) > 0:
		o.pass(settingsKey+".node_selector", "nodes that match the selector, affinity and tolerations: %d", len(usable))
	case matching > 0:
		o.report(config.SeverityWarning, settingsKey+".node_tolerations",
			"every matching node has a taint that jobs do not tolerate, such as %s; add it to node_tolerations", blockingTaint.ToString())
	default:
		o.report(config.SeverityWarning, settingsKey+".node_selector", "no node matches node_selector and affinity, so jobs wait unless an autoscaler adds one")
	}
	return usable
}
