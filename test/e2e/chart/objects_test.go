//go:build e2e

package chart

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
)

const least = "image: {image: berth}\nrunnerToken: glrt-a\n"

func expect(t *testing.T, what string, got any, want string) {
	t.Helper()
	if text := fmt.Sprint(got); text != want {
		t.Errorf("%s: got %s, want %s", what, text, want)
	}
}

// variable returns the value of each of the container's variables that has the name.
func variable(d appsv1.Deployment, name string) (found []string) {
	for _, v := range d.Spec.Template.Spec.Containers[0].Env {
		if v.Name == name {
			found = append(found, v.Value)
		}
	}
	return found
}

func TestValuesReachTheirObjects(t *testing.T) {
	t.Parallel()
	documents := readDocuments(t, everyKey)
	manifest := render(t, documents[0]).Manifest
	d := object[appsv1.Deployment](t, manifest, "Deployment", "ci-runner")
	pod := d.Spec.Template
	expect(t, "namespace", d.Namespace, "managers")
	expect(t, "history", *d.Spec.RevisionHistoryLimit, "0")
	expect(t, "templated label", d.Labels["platform/tier"], "1")
	expect(t, "annotations", []string{pod.Annotations["karpenter.sh/do-not-disrupt"], pod.Annotations["prometheus.io/port"]}, "[true 9000]")
	expect(t, "token", *pod.Spec.AutomountServiceAccountToken, "false")
	expect(t, "image", pod.Spec.Containers[0].Image, "registry.example.com/berth:v0.1.0")
	expect(t, "a number", variable(d, "RUNNER_OUTPUT_LIMIT"), "[2000000]")
	expect(t, "a variable of the chart's", variable(d, "HOME"), "[/tmp/home]")
	expect(t, "pull secrets", variable(d, "BERTH_AGENT_PULL_SECRETS"), "[registry,account-registry,old-registry]")
	expect(t, "their folder", slices.ContainsFunc(pod.Spec.Containers[0].VolumeMounts, func(m corev1.VolumeMount) bool {
		return m.MountPath == strings.Join(variable(d, "BERTH_AGENT_PULL_SECRETS_DIR"), "")+"/old-registry"
	}), "true")
	expect(t, "the jobs' rights", object[rbacv1.Role](t, manifest, "Role", "managers-ci-runner").Namespace, "jobs")
	expect(t, "account", object[corev1.ServiceAccount](t, manifest, "ServiceAccount", pod.Spec.ServiceAccountName).Name, "kept")
	expect(t, "node port", object[corev1.Service](t, manifest, "Service", "ci-runner-metrics").Spec.Ports[0].NodePort, "30900")
	expect(t, "budget", object[policyv1.PodDisruptionBudget](t, manifest, "PodDisruptionBudget", "ci-runner").Spec.MaxUnavailable, "0")
	object[corev1.ConfigMap](t, manifest, "ConfigMap", "ci-runner-extra")
	object[corev1.ConfigMap](t, manifest, "ConfigMap", "ci-runner-text")

	manifest = render(t, documents[1]).Manifest
	expect(t, "replicas", object[appsv1.Deployment](t, manifest, "Deployment", "fleet").Spec.Replicas, "<nil>")
	expect(t, "autoscaler", object[autoscalingv2.HorizontalPodAutoscaler](t, manifest, "HorizontalPodAutoscaler", "fleet").Spec.MaxReplicas, "4")
	expect(t, "whole config", string(object[corev1.Secret](t, manifest, "Secret", "fleet-config").Data["config.toml"]),
		strings.TrimSpace(documents[1]["runners"].(values)["configOverride"].(string)))
	expect(t, "a token outside a Secret", strings.Contains(manifest, "glrt-"), "false")
}

func TestTheNotesNameTheServiceAccountToKeep(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"":                            "ci-berth true",
		"nameOverride: gitlab-runner": "ci-gitlab-runner false",
		"serviceAccount: {name: ci-gitlab-runner}":  "ci-gitlab-runner false",
		"rbac: {generatedServiceAccountName: kept}": "kept false",
		"rbac: {create: false}":                     "default false",
	} {
		r := render(t, parse(t, least+text))
		name := "ci-berth"
		if strings.HasPrefix(text, "nameOverride") {
			name = "ci-gitlab-runner"
		}
		account := object[appsv1.Deployment](t, r.Manifest, "Deployment", name).Spec.Template.Spec.ServiceAccountName
		expect(t, text, fmt.Sprint(account, " ", strings.Contains(r.Info.Notes, "has one named RELEASE-gitlab-runner")), want)
	}
}

// OpenShift's restricted-v2 refuses ids outside the namespace's range, and sets those that a pod leaves out.
func TestOpenShiftChoosesTheIDs(t *testing.T) {
	t.Parallel()
	openShift := []string{"template", "--api-versions", "security.openshift.io/v1"}
	for _, c := range []struct {
		values string
		args   []string
		want   string
	}{
		{least, []string{"template"}, "[65532 65532 65532]"},
		{least, openShift, "[]"},
		{"image: {image: berth}\noperator: {enabled: true, installCRDs: false}", openShift, "[]"},
		{least + "podSecurityContext: {runAsUser: 1000650000}", openShift, "[1000650000]"},
	} {
		manifest, err := helm(parse(t, c.values), c.args...)
		if err != nil {
			t.Fatal(err)
		}
		context := object[appsv1.Deployment](t, string(manifest), "Deployment", "ci-berth").Spec.Template.Spec.SecurityContext
		var ids []int64
		for _, id := range []*int64{context.RunAsUser, context.RunAsGroup, context.FSGroup} {
			if id != nil {
				ids = append(ids, *id)
			}
		}
		expect(t, fmt.Sprint(c.values, c.args), ids, c.want)
	}
}
