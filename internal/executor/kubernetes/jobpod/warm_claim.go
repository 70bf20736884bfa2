package jobpod

import (
	"encoding/json"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/job"
)

// claimPatch is a strategic merge patch of a pod. A nil annotation is removed.
type claimPatch struct {
	Metadata struct {
		Labels      map[string]string  `json:"labels"`
		Annotations map[string]*string `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		ActiveDeadlineSeconds int64            `json:"activeDeadlineSeconds"`
		Containers            []containerImage `json:"containers,omitempty"`
	} `json:"spec"`
}

type containerImage struct {
	Name  string `json:"name"`
	Image string `json:"image"`
}

// BuildImage returns the image of a pod's build container.
func BuildImage(pod *corev1.Pod) string { return findContainer(pod.Spec.Containers, BuildName).Image }

// PullsAlways reports whether a pod's build container has the pull policy Always.
func PullsAlways(pod *corev1.Pod) bool {
	build := findContainer(pod.Spec.Containers, BuildName)
	return build != nil && build.ImagePullPolicy == corev1.PullAlways
}

// ClaimPatch returns the strategic merge patch that makes a warm pod into a job's pod, which was built under the warm pod's name.
// To apply it twice does no harm.
func ClaimPatch(jobPod *corev1.Pod, claim job.WarmClaim, now time.Time) []byte {
	var patch claimPatch
	patch.Metadata.Labels = jobPod.Labels
	patch.Metadata.Annotations = map[string]*string{
		autoscalerAnnotation: nil,
		WarmClaimAnnotation:  new(string(claim)),
		ClaimedAtAnnotation:  new(now.UTC().Format(time.RFC3339Nano)),
	}
	for key, value := range jobPod.Annotations {
		patch.Metadata.Annotations[key] = &value
	}
	patch.Spec.ActiveDeadlineSeconds = math.MaxInt32
	if seconds := jobPod.Spec.ActiveDeadlineSeconds; seconds != nil { // it counts from the pod's start
		patch.Spec.ActiveDeadlineSeconds = min(*seconds+int64(job.MaxWarmIdle.Seconds()), math.MaxInt32)
	}
	if claim == job.ReplaceBuild {
		patch.Spec.Containers = []containerImage{{Name: BuildName, Image: BuildImage(jobPod)}}
	}
	encoded, _ := json.Marshal(patch)
	return encoded
}
