// Package kubernetes runs each job as a pod. A job costs three writes; all that the manager learns comes from
// one shared watch, and nothing that the job prints passes through the API server.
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
	log      *slog.Logger
	requests *prometheus.CounterVec
	capacity *capacityMetrics
	events   *eventReader
	warnings *warnings
	// transport replaces the network in tests. Otherwise it is nil.
	transport http.RoundTripper

	mu        sync.Mutex
	throttles map[string]*throttle // by host
	shared    map[address]*sharedView
}

type sharedView struct {
	users int
	open  func() (*view, error)
}

// NewClusters registers the executor's metrics. It makes no call.
func NewClusters(log *slog.Logger, metrics prometheus.Registerer) *Clusters {
	requests := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "berth_kubernetes_requests_total",
		Help: `Requests to Kubernetes API servers. The code is "none" where no answer came.`,
	}, []string{"verb", "resource", "code"})
	metrics.MustRegister(requests)
	return &Clusters{
		log:       log,
		requests:  requests,
		capacity:  newCapacityMetrics(metrics),
		events:    newEventReader(),
		warnings:  &warnings{log: log, seen: map[string]bool{}},
		throttles: map[string]*throttle{},
		shared:    map[address]*sharedView{},
	}
}

// view returns the shared view of an address, and the function that gives it back.
func (c *Clusters) view(ctx context.Context, where address) (*view, func(), error) {
	c.mu.Lock()
	shared := c.shared[where]
	if shared == nil {
		shared = &sharedView{open: sync.OnceValues(func() (*view, error) { return c.connect(ctx, where) })}
		c.shared[where] = shared
	}
	shared.users++
	c.mu.Unlock()

	v, err := shared.open()
	release := sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		shared.users--
		if shared.users > 0 {
			return
		}
		delete(c.shared, where)
		if v != nil {
			v.close()
		}
	})
	if err != nil {
		release()
		return nil, nil, err
	}
	return v, release, nil
}

func (c *Clusters) connect(ctx context.Context, where address) (*view, error) {
	client, err := c.dial(where)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	v, err := openView(ctx, client, where.reach, c.log.With("cluster", client.host, "namespace", where.namespace))
	return v, client.locate(err)
}

// dial returns a client. It makes no call.
func (c *Clusters) dial(where address) (*client, error) {
	restConfig, err := where.restConfig()
	if err != nil {
		return nil, err
	}
	restConfig.WarningHandler = c.warnings
	restConfig.Transport = c.transport
	client, err := newClient(restConfig, where.namespace, c.throttle(restConfig.Host), c.requests)
	if err != nil {
		return nil, fmt.Errorf("cluster %s: %w", restConfig.Host, err)
	}
	return client, nil
}

func (c *Clusters) throttle(host string) *throttle {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.throttles[host] == nil {
		c.throttles[host] = &throttle{limiter: rate.NewLimiter(openingRate, 2*openingRate)}
	}
	return c.throttles[host]
}

// warnings logs what admission has to say about job pods once, rather than for every job.
type warnings struct {
	log  *slog.Logger
	mu   sync.Mutex
	seen map[string]bool
}

func (w *warnings) HandleWarningHeader(_ int, _, text string) {
	const most = 100
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.seen[text] && len(w.seen) < most {
		w.seen[text] = true
		w.log.Warn("The API server warns", "warning", text)
	}
}
