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

// connectTimeout bounds the first look at a cluster.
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

// acquireCache returns the shared view of an address, and the function that gives it back.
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

// dial returns a client. It makes no call.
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

func (c *Clusters) throttle(host string) *throttle {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.throttles[host] == nil {
		c.throttles[host] = &throttle{limiter: rate.NewLimiter(initialRate, 2*initialRate)}
	}
	return c.throttles[host]
}

// warningLogger logs what admission has to say about job pods once, rather than for every job.
type warningLogger struct {
	log  *slog.Logger
	mu   sync.Mutex
	seen map[string]bool
}

func (w *warningLogger) HandleWarningHeader(_ int, _, text string) {
	const most = 100
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.seen[text] && len(w.seen) < most {
		w.seen[text] = true
		w.log.Warn("The API server warns", "warning", text)
	}
}
