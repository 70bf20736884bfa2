//go:build e2e

package chart

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-ci/berth/internal/operator/desired"
)

// customObject is one of the Prometheus operator's, with the fields of its spec that the chart may set.
type customObject[Spec any] struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta
	Spec     Spec
}

type ruleFile struct {
	Groups []struct {
		Name  string
		Rules []alert
	}
}

type alert struct {
	Alert, Expr, For    string
	Labels, Annotations map[string]string
}

type podMonitorSpec struct {
	NamespaceSelector   struct{ Any bool }
	Selector            metav1.LabelSelector
	PodMetricsEndpoints []struct{ Port string }
}

func TestTheChartShipsTheAlertsAndTheDashboardUnchanged(t *testing.T) {
	t.Parallel()
	manifest := render(t, parse(t, least+"metrics: {prometheusRule: {enabled: true}, dashboard: {enabled: true}}")).Manifest

	rules := object[customObject[values]](t, manifest, "PrometheusRule", "ci-berth").Spec
	if diff := cmp.Diff(readDocuments(t, "../../../deploy/alerts/berth.yaml")[0], rules); diff != "" {
		t.Errorf("(-deploy/alerts +the chart's):\n%s", diff)
	}

	dashboard, err := os.ReadFile("../../../deploy/dashboards/berth.json")
	if err != nil {
		t.Fatal(err)
	}
	shipped := object[corev1.ConfigMap](t, manifest, "ConfigMap", "ci-berth-dashboard")
	if diff := cmp.Diff(strings.TrimSpace(string(dashboard)), strings.TrimSpace(shipped.Data["berth.json"])); diff != "" {
		t.Errorf("(-deploy/dashboards +the chart's):\n%s", diff)
	}
	expect(t, "the sidecar's label", shipped.Labels["grafana_dashboard"], "1")
}

func TestValuesAdjustTheAlerts(t *testing.T) {
	t.Parallel()
	manifest := render(t, readDocuments(t, everyKey)[0]).Manifest
	rules := object[customObject[ruleFile]](t, manifest, "PrometheusRule", "ci-runner").Spec.Groups[0].Rules
	expect(t, "labels", rules[0].Labels, "map[severity:warning tier:1]")
	expect(t, "link", rules[0].Annotations["runbook_url"], "https://wiki.example.com/berth#berthlongqueue")
	expect(t, "the disabled alert", slices.ContainsFunc(rules, func(a alert) bool { return a.Alert == "BerthAPIThrottled" }), "false")

	_, err := tryRender(parse(t, least+"metrics: {prometheusRule: {enabled: true, disabled: [LongQueue]}}"))
	if err == nil || !strings.Contains(err.Error(), "names LongQueue, but the alerts are BerthLongQueue") {
		t.Errorf("for a misspelt alert, got %v", err)
	}
}

func TestTheOperatorsReleaseScrapesTheManagersOfRunners(t *testing.T) {
	t.Parallel()
	const operator = "image: {image: berth}\noperator: {enabled: true, installCRDs: false}\nmetrics: {portName: other, podMonitor: {enabled: true}}"
	monitor := object[customObject[podMonitorSpec]](t, render(t, parse(t, operator)).Manifest, "PodMonitor", "ci-berth-runners").Spec
	selector, err := metav1.LabelSelectorAsSelector(&monitor.Selector)
	if err != nil {
		t.Fatal(err)
	}
	managers, err := desired.Owner{Kind: desired.Runner, Name: "ci"}.Deployment(desired.Installation{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	pod := managers.Spec.Template
	expect(t, "every namespace", monitor.NamespaceSelector.Any, "true")
	expect(t, "a manager", selector.Matches(labels.Set(pod.Labels)), "true")
	expect(t, "another pod", selector.Matches(labels.Set{desired.LabelName: "ci"}), "false")
	expect(t, "port", monitor.PodMetricsEndpoints[0].Port, pod.Spec.Containers[0].Ports[0].Name)
}
