package kubernetes

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestTheEventThatHoldsAPodUpIsChosen(t *testing.T) {
	got := summarizeEvents([]corev1.Event{
		{Reason: "FailedScheduling", Message: "0/1 nodes are available"},
		{Reason: "FailedMount", Message: `MountVolume.SetUp failed for volume "berth-plan"`},
		{Reason: "FailedCreatePodSandBox", Message: "the runtime does not support user namespaces"},
		{Reason: "MissingClusterDNS"},
	}).text
	if !strings.Contains(got, "does not support user namespaces") || !strings.Contains(got, "runtime_class_name") {
		t.Errorf("got %q", got)
	}
}
