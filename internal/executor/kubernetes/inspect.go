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
)

// Observation is one thing that Inspect found out.
type Observation struct {
	// Key is the dotted key that it concerns, or empty.
	Key string
	// Severity applies unless Passed.
	Severity config.Severity
	Passed   bool
	Message  string
}

const table = "runners.kubernetes"

type observations []Observation

func (o *observations) pass(key, format string, args ...any) {
	*o = append(*o, Observation{Key: key, Passed: true, Message: fmt.Sprintf(format, args...)})
}

func (o *observations) flag(severity config.Severity, key, format string, args ...any) {
	*o = append(*o, Observation{Key: key, Severity: severity, Message: fmt.Sprintf(format, args...)})
}

// Inspect asks the runner's cluster whether its jobs could run there. It changes nothing.
func (c *Clusters) Inspect(ctx context.Context, runner *config.Runner, agentImage string) []Observation {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	var found observations
	settings := &runner.Kubernetes
	client, err := c.dial(addressOf(settings))
	if err == nil {
		err = client.locate(found.inspectAccess(ctx, client, settings))
	}
	if err != nil {
		found.flag(config.SeverityError, table, "%v", err)
		return found
	}

	unit, err := newUnit(client, runner, cmp.Or(agentImage, "berth"))
	if err != nil {
		found.flag(config.SeverityError, table, "there is no pod to try: %v", err)
		return found
	}
	nodes := found.inspectNodes(ctx, client, found.inspectPod(ctx, unit))
	found.inspectQuotas(ctx, unit, nodes)
	return found
}

func (o *observations) inspectAccess(ctx context.Context, c *client, settings *config.Kubernetes) error {
	features := slices.Concat(usualFeatures, askedFeatures(settings))
	refused, err := c.refused(ctx, features...)
	if err != nil {
		return err
	}
	for _, feature := range features {
		if refused[feature] != nil && feature.Without != "" {
			o.flag(config.SeverityWarning, table+".namespace", "missing RBAC: %s", refused.describe(feature))
		}
	}
	if len(refused) == 0 {
		o.pass(table+".namespace", "RBAC allows every call in namespace %s of %s", c.namespace, c.host)
	}
	if err := refused.fatal(); err != nil || addressOf(settings).reach != roaming {
		return err
	}
	refused, err = c.in(metav1.NamespaceAll).refused(ctx, runningJobs)
	if len(refused) > 0 {
		o.flag(config.SeverityWarning, table+".namespace", "missing RBAC: %s", roamingWithout)
	}
	return err
}

// inspectPod returns the pod as admission would leave it, which may add to its node selector, or else as it was.
func (o *observations) inspectPod(ctx context.Context, unit *unit) *corev1.Pod {
	var admitted corev1.Pod
	pod := unit.usual.pod
	err := unit.client.do(ctx, request{call: createPod, body: pod, dryRun: true, into: &admitted})
	switch {
	case quotaIsFull(err):
		o.flag(config.SeverityInfo, table, "a quota has no room now, so the dry run of a job's pod proves less: %v", err)
		return pod
	case err != nil:
		o.flag(config.SeverityError, table, "the API server would refuse a job's pod: %v", err)
		return pod
	}
	unit.learn(unit.usual, &admitted)
	o.pass(table, "the API server accepts a job's pod in a dry run")
	// Admission refuses a pod that names a class which does not exist.
	if name := pod.Spec.PriorityClassName; name != "" {
		o.pass(table+".priority_class_name", "the PriorityClass %s exists", name)
	}
	if name := pod.Spec.RuntimeClassName; name != nil {
		o.pass(table+".runtime_class_name", "the RuntimeClass %s exists", *name)
	}
	return &admitted
}

// inspectNodes returns those that could run the pod.
func (o *observations) inspectNodes(ctx context.Context, c *client, pod *corev1.Pod) (usable []corev1.Node) {
	var nodes corev1.NodeList
	options := &metav1.ListOptions{ResourceVersion: "0", LabelSelector: labels.Set(pod.Spec.NodeSelector).String()}
	if err := c.do(ctx, request{call: listNodes, options: options, into: &nodes}); err != nil {
		o.flag(config.SeverityInfo, table+".node_selector", "%s: %v", matchingNodes.Without, err)
		return nil
	}
	var (
		matching int
		obstacle corev1.Taint
	)
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	for _, node := range nodes.Items {
		if matches, _ := affinity.Match(&node); !matches { // the dry run has reported a malformed term
			continue
		}
		matching++
		taint, repelled := scheduling.FindMatchingUntoleratedTaint(klog.Background(), node.Spec.Taints, pod.Spec.Tolerations,
			func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }, false)
		if repelled {
			obstacle = taint
		} else {
			usable = append(usable, node)
		}
	}
	// These only warn, since an autoscaler may add such a node for the first job.
	switch {
	case len(usable) > 0:
		o.pass(table+".node_selector", "nodes that match the selector, affinity and tolerations: %d", len(usable))
	case matching > 0:
		o.flag(config.SeverityWarning, table+".node_tolerations",
			"every matching node has a taint that jobs do not tolerate, such as %s; add it to node_tolerations", obstacle.ToString())
	default:
		o.flag(config.SeverityWarning, table+".node_selector", "no node matches node_selector and affinity, so jobs wait unless an autoscaler adds one")
	}
	return usable
}
