package kubernetes

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
)

// connectTimeout bounds the access checks and first lists of a cluster.
const connectTimeout = 20 * time.Second

// Clusters is what all of a manager's runner entries share: watches, rate limits, and the budget for events.
type Clusters struct {
	log             *slog.Logger
	requests        *prometheus.CounterVec
	capacityMetrics *capacityMetrics
	events          *eventReader
	warnings        *warningLogger
	// transport replaces the network in tests. Otherwise it is nil.
	transport http.RoundTripper

	mu        sync.Mutex
	throttles map[string]*throttle // by host
	shared    map[address]*sharedCache
}

// sharedCache is a namespaceCache with a reference count. Its first user opens it.
type sharedCache struct {
	users int
	open  func() (*namespaceCache, error)
}

// NewClusters registers the executor's metrics. It makes no call.
func NewClusters(log *slog.Logger, metrics prometheus.Registerer) *Clusters {
	requests := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "berth_kubernetes_requests_total",
		Help: `Requests to Kubernetes API servers. The code is "none" where no answer came.`,
	}, []string{"verb", "resource", "code"})
	metrics.MustRegister(requests)
	return &Clusters{
		log:             log,
		requests:        requests,
		capacityMetrics: newCapacityMetrics(metrics),
		events:          newEventReader(),
		warnings:        &warningLogger{log: log, seen: map[string]bool{}},
		throttles:       map[string]*throttle{},
		shared:          map[address]*sharedCache{},
	}
}

// acquireCache returns the shared cache of an address, and the function that releases it. The last release closes it.
func (c *Clusters) acquireCache(ctx context.Context, target address) (*namespaceCache, func(), error) {
	c.mu.Lock()
	shared := c.shared[target]
	if shared == nil {
		shared = &sharedCache{open: sync.OnceValues(func() (*namespaceCache, error) { return c.connect(ctx, target) })}
		c.shared[target] = shared
	}
	shared.users++
	c.mu.Unlock()

	cache, err := shared.open()
	release := sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		shared.users--
		if shared.users > 0 {
			return
		}
		delete(c.shared, target)
		if cache != nil {
			cache.close()
		}
	})
	if err != nil {
		release()
		return nil, nil, err
	}
	return cache, release, nil
}

// connect opens a new cache for an address.
func (c *Clusters) connect(ctx context.Context, target address) (*namespaceCache, error) {
	client, err := c.dial(target)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	cache, err := openNamespaceCache(ctx, client, target.scope, c.log.With("cluster", client.host, "namespace", target.namespace))
	return cache, client.withLocation(err)
}

// dial returns a client for an address. It makes no call.
func (c *Clusters) dial(target address) (*client, error) {
	restConfig, err := target.restConfig()
	if err != nil {
		return nil, err
	}
	restConfig.WarningHandler = c.warnings
	restConfig.Transport = c.transport
	client, err := newClient(restConfig, target.namespace, c.throttle(restConfig.Host), c.requests)
	if err != nil {
		return nil, fmt.Errorf("cluster %s: %w", restConfig.Host, err)
	}
	return client, nil
}

// throttle returns the one throttle of a cluster.
func (c *Clusters) throttle(host string) *throttle {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.throttles[host] == nil {
		c.throttles[host] = &throttle{limiter: rate.NewLimiter(initialRate, 2*initialRate)}
	}
	return c.throttles[host]
}

// warningLogger logs each of the API server's warnings once, rather than for every job's pod.
type warningLogger struct {
	log  *slog.Logger
	mu   sync.Mutex
	seen map[string]bool
}

// HandleWarningHeader implements rest.WarningHandler.
func (w *warningLogger) HandleWarningHeader(_ int, _, text string) {
	const maxEntries = 100
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.seen[text] && len(w.seen) < maxEntries {
		w.seen[text] = true
		w.log.Warn("The API server warns", "warning", text)
	}
}
