//go:build e2e

package chart

import (
	"reflect"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

func TestEachShardIsToldAllServicesAndANewOneRestartsNoOther(t *testing.T) {
	t.Parallel()
	const first = "image: {image: berth}\nshards:\n- {name: a, runnerToken: glrt-a}\n"
	const second = `- {name: b, metrics: {port: 9000}, runners: {configOverride: "[[runners]]\nexecutor = 'kubernetes'"}}`
	one, two := render(t, parse(t, first)).Manifest, render(t, parse(t, first+second)).Manifest

	const want = "ci-berth-a.ci.svc:9252\nci-berth-b.ci.svc:9000\n"
	for shard, got := range map[string]string{
		"ci-berth-a": object[corev1.ConfigMap](t, two, "ConfigMap", "ci-berth-a").Data[".manager_services"],
		"ci-berth-b": string(object[corev1.Secret](t, two, "Secret", "ci-berth-b-config").Data[".manager_services"]),
	} {
		if got != want {
			t.Errorf("%s is told %q, want %q", shard, got, want)
		}
		if service := object[corev1.Service](t, two, "Service", shard); service.Spec.ClusterIP != corev1.ClusterIPNone {
			t.Errorf("the Service %s is not headless", shard)
		}
	}
	before := object[appsv1.Deployment](t, one, "Deployment", "ci-berth-a").Spec.Template
	if after := object[appsv1.Deployment](t, two, "Deployment", "ci-berth-a").Spec.Template; !reflect.DeepEqual(before, after) {
		t.Errorf("a new shard changes another's pods from\n%v\nto\n%v", before, after)
	}
}
