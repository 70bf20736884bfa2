package manager

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	tokenExpiryGauge = prometheus.NewDesc("berth_runner_token_expiry_timestamp_seconds",
		"When the entry's token expires. A token that never does has no series.", []string{"runner_name"}, nil)
	tokenObtainedGauge = prometheus.NewDesc("berth_runner_token_obtained_timestamp_seconds",
		"When a token that expires was obtained, if the config says so.", []string{"runner_name"}, nil)
)

// tokenLifetime is when a token was obtained, and when it expires. Either is zero if it is not known.
type tokenLifetime struct{ obtained, expires time.Time }

// tokenCollector reports the lifetimes of the tokens that a manager uses.
type tokenCollector struct{ manager *Manager }

func (tokenCollector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- tokenExpiryGauge
	descriptions <- tokenObtainedGauge
}

func (c tokenCollector) Collect(metrics chan<- prometheus.Metric) {
	for name, lifetime := range c.manager.expiringTokens() {
		for gauge, at := range map[*prometheus.Desc]time.Time{tokenExpiryGauge: lifetime.expires, tokenObtainedGauge: lifetime.obtained} {
			if metric, err := prometheus.NewConstMetric(gauge, prometheus.GaugeValue, float64(at.Unix()), name); err == nil && !at.IsZero() {
				metrics <- metric
			}
		}
	}
}

// expiringTokens returns the lifetimes by the entries' names. Of entries that share a name, the token that expires first counts.
func (m *Manager) expiringTokens() map[string]tokenLifetime {
	m.mu.Lock()
	runners := slices.Clone(m.runners.current)
	m.mu.Unlock()
	tokens := map[string]tokenLifetime{}
	for _, each := range runners {
		_, active, _ := each.state()
		r, hasStarted := active.(*runner)
		if !hasStarted || r.tokenExpiry.IsZero() {
			continue
		}
		if other, found := tokens[r.Label]; !found || r.tokenExpiry.Before(other.expires) {
			tokens[r.Label] = tokenLifetime{obtained: r.TokenObtainedAt, expires: r.tokenExpiry}
		}
	}
	return tokens
}
