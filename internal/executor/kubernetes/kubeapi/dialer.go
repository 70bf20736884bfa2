package kubeapi

import (
	"fmt"
	"log/slog"
	"net/http"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
)

// Dialer makes a manager's clients. Those for one cluster share its throttle.
type Dialer struct {
	// Transport replaces the network in tests. Otherwise it is nil.
	Transport http.RoundTripper

	requests *prometheus.CounterVec
	warnings *warningLogger

	mu        sync.Mutex
	throttles map[string]*throttle // by host
}

// NewDialer registers the count of requests. It makes no call.
func NewDialer(log *slog.Logger, metrics prometheus.Registerer) *Dialer {
	requests := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "berth_kubernetes_requests_total",
		Help: `Requests to Kubernetes API servers. The code is "none" where no answer came.`,
	}, []string{"verb", "resource", "code"})
	metrics.MustRegister(requests)
	return &Dialer{
		requests:  requests,
		warnings:  &warningLogger{log: log, seen: map[string]bool{}},
		throttles: map[string]*throttle{},
	}
}

// Dial returns a client for an address. It makes no call.
func (d *Dialer) Dial(target Address) (*Client, error) {
	restConfig, err := target.restConfig()
	if err != nil {
		return nil, err
	}
	restConfig.WarningHandler = d.warnings
	restConfig.Transport = d.Transport
	client, err := newClient(restConfig, target.namespace, d.throttle(restConfig.Host), d.requests)
	if err != nil {
		return nil, fmt.Errorf("cluster %s: %w", restConfig.Host, err)
	}
	return client, nil
}

// throttle returns the one throttle of a cluster.
func (d *Dialer) throttle(host string) *throttle {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.throttles[host] == nil {
		d.throttles[host] = &throttle{limiter: rate.NewLimiter(initialRate, 2*initialRate)}
	}
	return d.throttles[host]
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
