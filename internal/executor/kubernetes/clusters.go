package kubernetes

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
	"github.com/berth-ci/berth/internal/executor/kubernetes/quota"
	"github.com/berth-ci/berth/internal/executor/kubernetes/warmpods"
)

const (
	// connectTimeout bounds the access checks and first lists of a cluster.
	connectTimeout = 20 * time.Second
	// maxParallelConnects is how many namespaces of one cluster connect at once.
	// They share its rate limit, under which hundreds would all run out of time together.
	maxParallelConnects = 16
)

// Clusters is what all of a manager's runner entries share: watches, rate limits, and the budget for events.
type Clusters struct {
	log             *slog.Logger
	dialer          *kubeapi.Dialer
	capacityMetrics *quota.Metrics
	warmPodMetrics  *warmpods.Metrics
	events          *eventReader

	mu     sync.Mutex
	shared map[kubeapi.Address]*sharedCache
	// connecting limits the connects that are under way, by host.
	connecting map[string]*semaphore.Weighted
	// closedWithoutLease names this process's executors that had no Lease, and have left jobs running. No Lease leads to their pods.
	closedWithoutLease sync.Map
	unwritten          unwrittenEntries
}

// caches are what the watches of one address keep up to date.
type caches struct {
	pods   *podcache.Cache
	quotas *quota.Cache
}

// sharedCache holds an address's caches with a reference count. Its first user opens them.
type sharedCache struct {
	users int
	open  func() (caches, error)
}

// NewClusters registers the executor's metrics. It makes no call.
func NewClusters(log *slog.Logger, metrics prometheus.Registerer) *Clusters {
	return &Clusters{
		log:             log,
		dialer:          kubeapi.NewDialer(log, metrics),
		capacityMetrics: quota.NewMetrics(metrics),
		warmPodMetrics:  warmpods.NewMetrics(metrics),
		events:          newEventReader(),
		shared:          map[kubeapi.Address]*sharedCache{},
		connecting:      map[string]*semaphore.Weighted{},
	}
}

// UseTransport replaces the network between the manager and its clusters, in tests. It must come before the first call.
func (c *Clusters) UseTransport(transport http.RoundTripper) { c.dialer.Transport = transport }

// acquireCache returns the shared caches of an address, and the function that releases them. The last release closes them.
func (c *Clusters) acquireCache(ctx context.Context, target kubeapi.Address) (caches, func(), error) {
	c.mu.Lock()
	shared := c.shared[target]
	if shared == nil {
		shared = &sharedCache{open: sync.OnceValues(func() (caches, error) { return c.connect(ctx, target) })}
		c.shared[target] = shared
	}
	shared.users++
	c.mu.Unlock()

	opened, err := shared.open()
	release := sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		shared.users--
		if shared.users > 0 {
			return
		}
		delete(c.shared, target)
		if err == nil {
			opened.pods.Close()
		}
	})
	if err != nil {
		release()
		return caches{}, nil, err
	}
	return opened, release, nil
}

// connect opens new caches for an address.
func (c *Clusters) connect(ctx context.Context, target kubeapi.Address) (caches, error) {
	client, err := c.dialer.Dial(target)
	if err != nil {
		return caches{}, err
	}
	connecting := c.connectsTo(client.Host)
	if err := connecting.Acquire(ctx, 1); err != nil {
		return caches{}, err
	}
	defer connecting.Release(1)
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	log := c.log.With("cluster", client.Host, "namespace", client.Namespace)
	pods := podcache.New(client, log)
	quotas := quota.NewCache(pods, log)
	if err := pods.Start(ctx, target.Scope, quotas); err != nil {
		return caches{}, client.WithLocation(err)
	}
	return caches{pods: pods, quotas: quotas}, nil
}

func (c *Clusters) connectsTo(host string) *semaphore.Weighted {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.connecting[host] == nil {
		c.connecting[host] = semaphore.NewWeighted(maxParallelConnects)
	}
	return c.connecting[host]
}
