package kubernetes

import (
	"context"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
)

// defaultsLifetime is how long a change to a service account may take to reach the pods.
const defaultsLifetime = time.Minute

// defaultsCache remembers what admission gives to the pods of each service account. The zero value is ready to use.
type defaultsCache struct {
	mu      sync.Mutex
	entries map[serviceAccount]cachedDefaults
}

type serviceAccount struct{ namespace, name string }

type cachedDefaults struct {
	jobpod.Defaults
	expires time.Time
}

func (c *defaultsCache) get(account serviceAccount, now time.Time) (_ jobpod.Defaults, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := c.entries[account]
	return entry.Defaults, now.Before(entry.expires)
}

func (c *defaultsCache) put(account serviceAccount, defaults jobpod.Defaults, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil {
		c.entries = map[serviceAccount]cachedDefaults{}
	}
	maps.DeleteFunc(c.entries, func(_ serviceAccount, entry cachedDefaults) bool { return now.After(entry.expires) })
	c.entries[account] = cachedDefaults{defaults, now.Add(defaultsLifetime)}
}

// applyDefaults adds what admission gives to the pods of this pod's service account. It finds that out by a dry run, which needs no further right.
// Its error is one that the pod itself would meet.
func (e *Executor) applyDefaults(ctx context.Context, writer *kubeapi.Client, pod *corev1.Pod) error {
	if !e.template.NeedsDefaults(pod) {
		return nil
	}
	account := serviceAccount{pod.Namespace, pod.Spec.ServiceAccountName}
	defaults, found := e.defaults.get(account, time.Now())
	if !found {
		var admitted corev1.Pod
		err := writer.Do(ctx, kubeapi.Request{Call: kubeapi.CreatePod, Body: jobpod.DefaultsDryRunPod(pod), DryRun: true, Into: &admitted})
		switch {
		case err == nil:
			defaults = jobpod.DefaultsOf(&admitted)
			e.defaults.put(account, defaults, time.Now())
		case kubeapi.MayBeAcceptedLater(err):
			return err
		default:
			// The pod is tried as it is, since a policy may require the very secrets that the dry run lacks.
		}
	}
	e.template.ApplyDefaults(pod, defaults)
	return nil
}
