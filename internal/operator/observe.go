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
	// annotationReload is a config's checksum, and when the pod was told of it. A change to a pod has its kubelet
	// refresh the pod's files at once, rather than within a minute or two.
	annotationReload      = "berth-ci.github.io/config"
	reloadTriggerInterval = 5 * time.Second
	statusTimeout         = 2 * time.Second
)

// observe asks each manager how it is, and sees to it that each gets the present config.
func (p *reconciliation) observe(ctx context.Context) (managerPods, error) {
	var pods corev1.PodList
	if err := p.List(ctx, &pods, client.InNamespace(p.owner.Namespace), client.MatchingLabels(p.owner.Selector())); err != nil {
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
		if err := p.triggerReload(ctx, m); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
	}
	return all, nil
}

// fetchStatus returns neither a report nor an error for a pod that has no address yet.
// Its error is the same each time, so that it does not change the status.
func fetchStatus(ctx context.Context, pod *corev1.Pod) (*status.Report, error) {
	if pod.Status.PodIP == "" {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	report, err := status.Fetch(ctx, []string{net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(desired.Port))})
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

func (p *reconciliation) triggerReload(ctx context.Context, m managerPod) error {
	if p.store == nil || m.DeletionTimestamp != nil {
		return nil
	}
	checksum := p.store.checksum()
	triggered, when := m.lastReloadTrigger()
	switch {
	case triggered != "" && triggered != checksum && m.hasCrashed(): // it would wait for minutes before it tried the new config
		return p.Delete(ctx, m.Pod)
	case triggered == checksum && (!m.hasOldConfig(checksum) || time.Since(when) < reloadTriggerInterval):
		return nil
	}
	old := m.DeepCopy()
	m.Annotations = merged(m.Annotations, map[string]string{annotationReload: fmt.Sprint(checksum, " ", time.Now().UTC().Format(time.RFC3339))})
	return p.Patch(ctx, m.Pod, client.MergeFrom(old))
}

func (m managerPod) lastReloadTrigger() (checksum string, when time.Time) {
	checksum, text, _ := strings.Cut(m.Annotations[annotationReload], " ")
	when, _ = time.Parse(time.RFC3339, text) // zero is long ago
	return checksum, when
}
