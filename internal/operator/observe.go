package operator

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-ci/berth/internal/operator/desired"
	"github.com/berth-ci/berth/internal/status"
)

const (
	// annotationReload holds a config's checksum, and when it was set on the pod. Changing a pod makes its kubelet
	// refresh the mounted Secret at once, rather than within a minute or two.
	annotationReload      = "berth-ci.github.io/config"
	reloadTriggerInterval = 5 * time.Second
	statusTimeout         = 2 * time.Second
)

// observe fetches the status of each manager, and triggers a reload in those that lack the current config.
func (r *reconciliation) observe(ctx context.Context) (managerPods, error) {
	var pods corev1.PodList
	if err := r.List(ctx, &pods, client.InNamespace(r.owner.Namespace), client.MatchingLabels(r.owner.Selector())); err != nil {
		return nil, err
	}
	pods.Items = slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return hasEnded(&pod) })
	slices.SortFunc(pods.Items, func(a, b corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	all := make(managerPods, len(pods.Items))
	var fetches sync.WaitGroup
	for i := range all {
		all[i].Pod = &pods.Items[i]
		fetches.Go(func() { all[i].report, all[i].statusErr = fetchStatus(ctx, all[i].Pod) })
	}
	fetches.Wait()
	for _, m := range all {
		if err := r.triggerReload(ctx, m); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
	}
	return all, nil
}

// fetchStatus gets a manager's report. It returns neither a report nor an error for a pod that has no address yet.
// The error's text is the same each time, so that it does not keep changing the owner's status.
func fetchStatus(ctx context.Context, pod *corev1.Pod) (*status.Report, error) {
	if pod.Status.PodIP == "" {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	ask := status.PodEndpoint(net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(desired.Port)))
	report, err := ask(ctx, status.ReportPath)
	errno, isErrno := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil:
		return &report, nil
	case isErrno:
		return nil, errno
	case ctx.Err() != nil:
		return nil, fmt.Errorf("no answer within %s", statusTimeout)
	}
	return nil, errors.New("the answer is not a manager's status")
}

// triggerReload gets the current config to a manager quickly: it annotates the pod, or deletes one that is in a crash loop.
func (r *reconciliation) triggerReload(ctx context.Context, m managerPod) error {
	if r.store == nil || m.DeletionTimestamp != nil {
		return nil
	}
	checksum := r.store.checksum()
	triggered, when := m.lastReloadTrigger()
	switch {
	case triggered != "" && triggered != checksum && m.hasCrashed(): // CrashLoopBackOff would delay the new config for minutes
		return r.Delete(ctx, m.Pod)
	case triggered == checksum && (!m.hasOldConfig(checksum) || time.Since(when) < reloadTriggerInterval):
		return nil
	}
	old := m.DeepCopy()
	m.Annotations = merged(m.Annotations, map[string]string{annotationReload: fmt.Sprint(checksum, " ", time.Now().UTC().Format(time.RFC3339))})
	return r.Patch(ctx, m.Pod, client.MergeFrom(old))
}

// lastReloadTrigger parses annotationReload.
func (m managerPod) lastReloadTrigger() (checksum string, when time.Time) {
	checksum, text, _ := strings.Cut(m.Annotations[annotationReload], " ")
	when, _ = time.Parse(time.RFC3339, text) // zero is long ago
	return checksum, when
}
