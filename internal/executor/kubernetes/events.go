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

// podWarning is the likeliest of a pod's warnings to be what keeps it from starting. The zero value means that it has none.
type podWarning struct {
	text          string
	isAboutVolume bool
}

// finalReads is how much of the budget is kept for the pods that have run out of time.
const finalReads = 2

// readEarly returns the warning of a pod that may yet start. It is zero if the budget is short, or the read fails.
func (r *eventReader) readEarly(ctx context.Context, c *kubeapi.Client, pod *podcache.Pod) podWarning {
	if r.budget.Tokens() < finalReads+1 || !r.budget.Allow() {
		return podWarning{}
	}
	warning, _ := readWarning(ctx, c, pod) // explain says so if it fails again
	return warning
}

// explain returns a sentence on what the pod's warnings say. It is empty if there are none. earlier is what readEarly found.
func (r *eventReader) explain(ctx context.Context, c *kubeapi.Client, pod *podcache.Pod, earlier podWarning) string {
	if !r.budget.Allow() {
		return cmp.Or(earlier.text, "Its events were not read, to spare the API server while many pods are stuck; the first of those jobs have the cause")
	}
	warning, err := readWarning(ctx, c, pod)
	if err != nil {
		return "Its events could not be read: " + err.Error()
	}
	return warning.text
}

func readWarning(ctx context.Context, c *kubeapi.Client, pod *podcache.Pod) (podWarning, error) {
	var events corev1.EventList
	err := c.Do(ctx, kubeapi.Request{
		Call: kubeapi.ListEvents,
		Into: &events,
		Options: &metav1.ListOptions{
			FieldSelector: fmt.Sprintf("involvedObject.uid=%s,type=%s", pod.UID, corev1.EventTypeWarning),
			Limit:         20,
		},
	})
	return summarizeEvents(events.Items), err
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

// summarizeEvents describes the likeliest and then newest of a pod's warnings.
func summarizeEvents(events []corev1.Event) podWarning {
	if len(events) == 0 {
		return podWarning{}
	}
	latest := slices.MinFunc(events, func(a, b corev1.Event) int {
		return cmp.Or(eventRank(a)-eventRank(b), b.LastTimestamp.Compare(a.LastTimestamp.Time))
	})
	summary := latest.Reason + ": " + strings.TrimSpace(latest.Message)
	switch latest.Reason {
	case "FailedMount", "FailedAttachVolume":
		return podWarning{text: summary + ". Create what is missing, or correct the runner's volumes", isAboutVolume: eventRank(latest) == 0}
	case "FailedCreatePodSandBox":
		summary += ". The node's container runtime or network cannot give the pod what it asks for: check the runner's runtime_class_name and the node"
	}
	return podWarning{text: summary}
}
