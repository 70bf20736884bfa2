package kubernetes

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
)

// eventReader reads the events of stuck pods, within one budget for the whole manager.
// The API server has no index for them: each read goes through every event in the namespace,
// and pods get stuck in their hundreds just when it can least afford that.
type eventReader struct{ budget *rate.Limiter }

func newEventReader() *eventReader {
	return &eventReader{budget: rate.NewLimiter(rate.Every(time.Minute), 5)}
}

// explain returns a sentence on what the pod's warnings say. It is empty if there are none.
func (r *eventReader) explain(ctx context.Context, c *kubeapi.Client, pod *podcache.Pod) string {
	if !r.budget.Allow() {
		return "Its events were not read, to spare the API server while many pods are stuck; the first of those jobs have the cause"
	}
	var events corev1.EventList
	err := c.Do(ctx, kubeapi.Request{
		Call: kubeapi.ListEvents,
		Into: &events,
		Options: &metav1.ListOptions{
			FieldSelector: fmt.Sprintf("involvedObject.uid=%s,type=%s", pod.UID, corev1.EventTypeWarning),
			Limit:         20,
		},
	})
	if err != nil {
		return "Its events could not be read: " + err.Error()
	}
	return summarizeEvents(events.Items)
}

// eventRank orders warnings by how likely they are to be what keeps a pod from starting. The lowest is the likeliest.
func eventRank(event corev1.Event) int {
	switch {
	case event.Reason == "FailedScheduling": // it has a node by now
		return 3
	case strings.Contains(event.Message, `"`+jobpod.PlanVolume+`"`): // its Secret came a moment after it
		return 1
	case strings.HasPrefix(event.Reason, "Failed"):
		return 0
	}
	return 2
}

// summarizeEvents describes the likeliest and then newest of a pod's warnings, or is empty.
func summarizeEvents(events []corev1.Event) string {
	if len(events) == 0 {
		return ""
	}
	latest := slices.MinFunc(events, func(a, b corev1.Event) int {
		return cmp.Or(eventRank(a)-eventRank(b), b.LastTimestamp.Compare(a.LastTimestamp.Time))
	})
	summary := latest.Reason + ": " + strings.TrimSpace(latest.Message)
	switch latest.Reason {
	case "FailedMount", "FailedAttachVolume":
		return summary + ". Create what is missing, or correct the runner's volumes"
	case "FailedCreatePodSandBox":
		return summary + ". The node's container runtime or network cannot give the pod what it asks for: check the runner's runtime_class_name and the node"
	}
	return summary
}
