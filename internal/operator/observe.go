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
	// annotationNudge is a config's checksum, and when the pod was told of it. A change to a pod has its kubelet
	// refresh the pod's files at once, rather than within a minute or two.
	annotationNudge = "berth-ci.github.io/config"
	nudgeInterval   = 5 * time.Second
	askTimeout      = 2 * time.Second
)

// observe asks each manager how it is, and sees to it that each gets the present config.
func (p *pass) observe(ctx context.Context) (managers, error) {
	var pods corev1.PodList
	if err := p.List(ctx, &pods, client.InNamespace(p.owner.Namespace), client.MatchingLabels(p.owner.Selector())); err != nil {
		return nil, err
	}
	pods.Items = slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return hasEnded(&pod) })
	slices.SortFunc(pods.Items, func(a, b corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	all := make(managers, len(pods.Items))
	var askers sync.WaitGroup
	for i := range all {
		all[i].Pod = &pods.Items[i]
		askers.Go(func() { all[i].report, all[i].askErr = ask(ctx, all[i].Pod) })
	}
	askers.Wait()
	for _, m := range all {
		if err := p.nudge(ctx, m); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
	}
	return all, nil
}

// ask returns neither a report nor an error for a pod that has no address yet.
// Its error is the same each time, so that it does not change the status.
func ask(ctx context.Context, pod *corev1.Pod) (*status.Report, error) {
	if pod.Status.PodIP == "" {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	report, err := status.Fetch(ctx, []string{net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(desired.Port))})
	errno, isErrno := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil:
		return &report, nil
	case isErrno:
		return nil, errno
	case ctx.Err() != nil:
		return nil, fmt.Errorf("no answer within %s", askTimeout)
	}
	return nil, errors.New("the answer is not a manager's status")
}

func (p *pass) nudge(ctx context.Context, m managerPod) error {
	if p.store == nil || m.DeletionTimestamp != nil {
		return nil
	}
	checksum := p.store.checksum()
	told, when := m.nudged()
	switch {
	case told != "" && told != checksum && m.hasCrashed(): // it would wait for minutes before it tried the new config
		return p.Delete(ctx, m.Pod)
	case told == checksum && (!m.isBehind(checksum) || time.Since(when) < nudgeInterval):
		return nil
	}
	old := m.DeepCopy()
	m.Annotations = merged(m.Annotations, map[string]string{annotationNudge: fmt.Sprint(checksum, " ", time.Now().UTC().Format(time.RFC3339))})
	return p.Patch(ctx, m.Pod, client.MergeFrom(old))
}

func (m managerPod) nudged() (checksum string, when time.Time) {
	checksum, text, _ := strings.Cut(m.Annotations[annotationNudge], " ")
	when, _ = time.Parse(time.RFC3339, text) // zero is long ago
	return checksum, when
}
