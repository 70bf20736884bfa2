package jobpod

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestTheAgentGetsAUserOnlyIfItNeedsOneAndAdmissionGivesNone(t *testing.T) {
	template := &Template{agentImage: "berth"}
	as := func(user int64) *corev1.SecurityContext { return &corev1.SecurityContext{RunAsUser: &user} }
	for name, c := range map[string]struct {
		nonRoot       bool
		build, helper corev1.Container
		// assigned is what admission does to the helper.
		assigned *corev1.SecurityContext
		want     int64
	}{
		"root is allowed":       {helper: corev1.Container{Image: "berth"}},
		"root is not":           {nonRoot: true, helper: corev1.Container{Image: "berth"}, want: agentUser},
		"the script has a user": {nonRoot: true, build: corev1.Container{SecurityContext: as(1000)}, helper: corev1.Container{Image: "berth"}, want: 1000},
		"the config names one":  {nonRoot: true, helper: corev1.Container{Image: "berth", SecurityContext: as(7)}, want: 7},
		"another image has one": {nonRoot: true, helper: corev1.Container{Image: "helper"}},
		"OpenShift chooses":     {nonRoot: true, helper: corev1.Container{Image: "berth"}, assigned: as(1000660000)},
	} {
		c.build.Name, c.helper.Name = BuildName, HelperName
		pod := &corev1.Pod{Spec: corev1.PodSpec{
			SecurityContext: &corev1.PodSecurityContext{RunAsNonRoot: &c.nonRoot}, Containers: []corev1.Container{c.build, c.helper},
		}}
		admitted := DefaultsDryRunPod(pod)
		if c.assigned != nil {
			admitted.Spec.Containers[1].SecurityContext = c.assigned
		}
		template.ApplyDefaults(pod, DefaultsOf(admitted))
		if user, _ := runsAs(&pod.Spec, &pod.Spec.Containers[1]); (user == nil) != (c.want == 0) || user != nil && *user != c.want {
			t.Errorf("%s: the helper has %+v", name, pod.Spec.Containers[1].SecurityContext)
		}
	}
}

func TestAPodKeepsItsOwnPullSecretsAndGetsItsAccountsOnce(t *testing.T) {
	pod := &corev1.Pod{Spec: corev1.PodSpec{ImagePullSecrets: []corev1.LocalObjectReference{{Name: "own"}, {Name: "both"}}}}
	new(Template).ApplyDefaults(pod, Defaults{PullSecrets: []corev1.LocalObjectReference{{Name: "both"}, {Name: "account"}}})
	if want := []corev1.LocalObjectReference{{Name: "own"}, {Name: "both"}, {Name: "account"}}; !slices.Equal(pod.Spec.ImagePullSecrets, want) {
		t.Errorf("got %v", pod.Spec.ImagePullSecrets)
	}
}
