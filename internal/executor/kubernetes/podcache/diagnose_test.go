package podcache

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// The end-to-end tests meet real pods. These are the states that one kubelet on one node cannot be made to show.

func podWith(status corev1.PodStatus) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "pod", UID: "1"}, Status: status,
		Spec: corev1.PodSpec{NodeName: "node-1", Containers: []corev1.Container{{Name: "build", Image: "example.com/denied/timeout:1"}, {Name: "helper"}}},
	}
}

func waiting(reason, message string) *corev1.Pod {
	state := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
	return podWith(corev1.PodStatus{Phase: corev1.PodPending, ContainerStatuses: []corev1.ContainerStatus{{Name: "build", State: state}}})
}

func TestHowLongAWaitingContainerIsGiven(t *testing.T) {
	const forever = time.Hour
	now := time.Now()
	for _, c := range []struct {
		reason, message string
		want            time.Duration
	}{
		{"ContainerCreating", "", forever},
		{"ErrImagePull", "pull QPS exceeded", forever},
		{"ErrImagePull", "toomanyrequests: you have reached your pull rate limit", forever},
		{"ErrImagePull", "failed to authorize: 503 Service Unavailable", forever},
		{"ErrImagePull", `pulling "example.com/denied/timeout:1": something new`, forever},
		{"ErrImagePull", "example.com/denied/timeout:1: not found", 0},
		{"ErrImagePull", "x509: certificate signed by unknown authority", 0},
		{"ErrImagePull", "no match for platform in manifest", 0},
		{"ErrImagePull", "dial tcp 10.0.0.1:443: connection refused", shortWaitTimeout},
		{"ErrImageNeverPull", "", 0},
		{"CreateContainerConfigError", "container has runAsNonRoot and image will run as root", shortWaitTimeout},
		{"CreateContainerError", "context deadline exceeded", forever},
	} {
		state := newPod(waiting(c.reason, c.message), nil, now)
		if c.want > 0 && state.FatalFailure(now.Add(c.want-time.Second)) != nil || (state.FatalFailure(now.Add(c.want)) != nil) != (c.want != forever) {
			t.Errorf("%s: %s: not given %s", c.reason, c.message, c.want)
		}
	}
}

func TestABackOffKeepsThePullsError(t *testing.T) {
	now := time.Now()
	state := newPod(waiting("ErrImagePull", "429 Too Many Requests"), nil, now)
	state = newPod(waiting("ImagePullBackOff", "Back-off pulling image"), state, now.Add(time.Minute))
	if message := state.PendingFailure().Message; !strings.Contains(message, "429 Too Many Requests") || !strings.Contains(message, "use a mirror") {
		t.Errorf("got %q", message)
	}
}

func TestTheHelperHasTimeToFollowABuildContainerThatEndedWell(t *testing.T) {
	ended := podWith(corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{
		{Name: "build", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}},
		{Name: "helper", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}},
	}})
	now := time.Now()
	state := newPod(ended, newPod(ended, nil, now), now.Add(time.Second))
	if state.BuildExitedEarly(now.Add(HelperExitLag - time.Millisecond)) {
		t.Error("the helper was not waited for")
	}
	if !state.BuildExitedEarly(now.Add(HelperExitLag)) {
		t.Error("the wait did not count from the first status that showed the end")
	}
}

func TestOnlyProofLetsAJobBePlacedAgain(t *testing.T) {
	disrupted := func(reason string) []corev1.PodCondition {
		return []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason}}
	}
	started := []corev1.ContainerStatus{{Name: "build", ContainerID: "containerd://1"}}
	helperEnded := func(outcome job.Outcome) []corev1.ContainerStatus {
		outcome.Failure = job.AsFailure(job.ErrInterrupted)
		ended := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: string(outcome.Encode())}}
		return []corev1.ContainerStatus{{Name: "helper", ContainerID: "containerd://2", State: ended}}
	}
	unstarted := helperEnded(job.Outcome{Interrupted: true, Unstarted: true})
	for _, c := range []struct {
		name     string
		statuses []corev1.PodStatus
		neverRan bool
		cause    string
	}{
		{"its kubelet refused it", []corev1.PodStatus{{Phase: corev1.PodFailed, Reason: "OutOfcpu", Message: "no CPU"}}, true, "ended by node node-1 (no CPU)"},
		{"its node was short of disk", []corev1.PodStatus{{Phase: corev1.PodFailed, Reason: "Evicted", Message: "low on disk", ContainerStatuses: started}},
			false, "evicted by node node-1 (low on disk)"},
		{"the last status forgets its containers", []corev1.PodStatus{{ContainerStatuses: started}, {Phase: corev1.PodFailed, Reason: "Terminated"}},
			false, "ended by node node-1"},
		{"the garbage collector spoke for a lost node", []corev1.PodStatus{{Phase: corev1.PodFailed, Conditions: disrupted("DeletionByPodGC")}},
			false, "lost its node node-1"},
		{"its agent was stopped during the pull", []corev1.PodStatus{{ContainerStatuses: unstarted}}, true, "told to stop"},
		{"its agent does not say that it ran nothing", []corev1.PodStatus{{ContainerStatuses: helperEnded(job.Outcome{Interrupted: true})}}, false, "told to stop"},
		{"a job says so for its agent", []corev1.PodStatus{{ContainerStatuses: started}, {ContainerStatuses: unstarted}}, false, "told to stop"},
		{"it ended with no word from the agent", []corev1.PodStatus{{Phase: corev1.PodSucceeded, ContainerStatuses: started}}, false, "without a result"},
	} {
		var state *Pod
		for _, status := range c.statuses {
			state = newPod(podWith(status), state, time.Now())
		}
		if cause, _ := state.EndFailure(); !state.Ended() || state.NeverRan() != c.neverRan || !strings.Contains(cause.Message, c.cause) {
			t.Errorf("%s: over %t, never ran %t, cause %q", c.name, state.Ended(), state.NeverRan(), cause.Message)
		}
	}
}

func TestAKillWithNoReasonIsTakenForOutOfMemory(t *testing.T) {
	killed := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "Error"}}
	lastWord := job.Outcome{Interrupted: true, Failure: job.Failf(gitlab.SystemFailure, "the build container has gone")}
	hasOutcome := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: string(lastWord.Encode())}}
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	podOf := func(build, helper corev1.ContainerState, edit func(*corev1.Pod)) *Pod {
		pod := podWith(corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "build", State: build}, {Name: "helper", State: helper}}})
		pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("64Mi")}
		edit(pod)
		return newPod(pod, nil, time.Now())
	}
	undisturbed := func(*corev1.Pod) {}
	if failure := podOf(killed, running, undisturbed).FatalFailure(time.Now()); failure != nil {
		t.Errorf("the helper was stopped before it could upload: %v", failure)
	}
	for _, c := range []struct {
		pod    *Pod
		reason gitlab.FailureReason
		says   string
	}{
		{podOf(killed, hasOutcome, undisturbed), gitlab.ScriptFailure, "Probably the build container ran out of memory at its limit of 64Mi"},
		{podOf(running, killed, undisturbed), gitlab.SystemFailure, "Probably the helper container was killed because its node ran out of memory"},
		{podOf(killed, killed, undisturbed), gitlab.SystemFailure, "all killed"},
		{podOf(killed, hasOutcome, func(pod *corev1.Pod) { pod.DeletionGracePeriodSeconds = new(int64(0)) }), gitlab.SystemFailure, "was deleted"},
		{podOf(killed, hasOutcome, func(pod *corev1.Pod) { pod.Status.Reason = "Evicted" }), gitlab.SystemFailure, "was evicted"},
	} {
		if cause, certain := c.pod.EndFailure(); !certain || cause.Reason != c.reason || !strings.Contains(cause.Message, c.says) {
			t.Errorf("got %s: %s, want %s: %s", cause.Reason, cause.Message, c.reason, c.says)
		}
	}
}

func TestAMissingShellIsTheJobsFaultOnCRIO(t *testing.T) {
	now := time.Now()
	pod := waiting("CreateContainerError", "container create failed: executable file `sh` not found in $PATH: No such file or directory")
	failure := newPod(pod, nil, now).FatalFailure(now.Add(shortWaitTimeout))
	if failure == nil || failure.Reason != gitlab.ConfigurationError || !strings.Contains(failure.Message, "has no `sh`") {
		t.Errorf("the failure is %+v", failure)
	}
}
