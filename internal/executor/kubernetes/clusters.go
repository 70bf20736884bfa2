// Package kubernetes runs each job as a pod. A job costs three writes; all that the manager learns comes from
// one shared watch, and nothing that the job prints passes through the API server.
package kubernetes

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/berth-ci/berth/internal/config"
)

// connectTimeout bounds the first look at a cluster.
const connectTimeout = 20 * time.Second

// Clusters is what all of a manager's runner entries share: watches, rate limits, and the budget for events.
type Clusters struct {
	log      *slog.Logger
	requests *prometheus.CounterVec
	events   *eventReader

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
		log: log, requests: requests, events: newEventReader(),
		throttles: map[string]*throttle{}, shared: map[address]*sharedView{},
	}
}

// view returns the shared view of the settings' namespace, and the function that gives it back.
func (c *Clusters) view(ctx context.Context, settings *config.Kubernetes) (*view, func(), error) {
	where := addressOf(settings)
	c.mu.Lock()
	shared := c.shared[where]
	if shared == nil {
		shared = &sharedView{open: sync.OnceValues(func() (*view, error) { return c.connect(ctx, where) })}
		c.shared[where] = shared
	}
	shared.users++
	c.mu.Unlock()

	v, err := shared.open()
	release := func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if shared.users--; shared.users > 0 {
			return
		}
		delete(c.shared, where)
		if v != nil {
			v.close()
		}
	}
	if err != nil {
		release()
		return nil, nil, err
	}
	// The entry that was opened last decides, so that a reload changes the rate.
	v.client.throttle.limiter.SetLimit(rate.Limit(settings.APIQPS))
	v.client.throttle.limiter.SetBurst(settings.APIBurst)
	return v, release, nil
}

func (c *Clusters) connect(ctx context.Context, where address) (*view, error) {
	restConfig, err := where.restConfig()
	if err != nil {
		return nil, err
	}
	log := c.log.With("cluster", restConfig.Host)
	restConfig.WarningHandler = &warnings{log: log, seen: map[string]bool{}}
	client, err := newClient(restConfig, where.namespace, c.throttle(restConfig.Host), c.requests)
	if err != nil {
		return nil, fmt.Errorf("cluster %s: %w", restConfig.Host, err)
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	v, err := openView(ctx, client, log)
	if err != nil {
		return nil, fmt.Errorf("cluster %s, namespace %s: %w", restConfig.Host, where.namespace, err)
	}
	return v, nil
}

func (c *Clusters) throttle(host string) *throttle {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.throttles[host] == nil {
		c.throttles[host] = &throttle{limiter: rate.NewLimiter(rate.Limit(len(Calls)), 2*len(Calls))}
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
