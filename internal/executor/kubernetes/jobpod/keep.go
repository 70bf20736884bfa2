package jobpod

import (
	"encoding/json"
	"strconv"
	"time"
)

// keepPatch is a merge patch of a pod. A nil annotation is removed.
type keepPatch struct {
	Metadata struct {
		Labels      map[string]string  `json:"labels"`
		Annotations map[string]*string `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		ActiveDeadlineSeconds int64 `json:"activeDeadlineSeconds,omitempty"`
	} `json:"spec"`
}

// KeepPatch returns the merge patch that marks a failed job's pod as kept. The pod then holds up no drain or removal of its node.
// Unless it is 0, deadlineSeconds becomes the pod's deadline, at which the kubelet ends its services even if no manager is left.
func KeepPatch(until time.Time, deadlineSeconds int64) []byte {
	var patch keepPatch
	patch.Metadata.Labels = map[string]string{KeptUntilLabel: strconv.FormatInt(until.Unix(), 10)}
	patch.Metadata.Annotations = map[string]*string{karpenterAnnotation: nil, autoscalerAnnotation: new("true")}
	patch.Spec.ActiveDeadlineSeconds = deadlineSeconds
	encoded, _ := json.Marshal(patch)
	return encoded
}

// KeptUntil returns the time in a pod's KeptUntilLabel, or the zero time.
func KeptUntil(labels map[string]string) time.Time {
	seconds, err := strconv.ParseInt(labels[KeptUntilLabel], 10, 64)
	if err != nil {
		return time.Time{}
	}
	return time.Unix(seconds, 0)
}
