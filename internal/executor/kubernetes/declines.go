package kubernetes

import (
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-ci/berth/internal/capacity"
)

// The reasons for declining that are not a shortage.
const (
	reasonNotReady     capacity.Reason = "cluster_not_ready"
	reasonQuotaMissing capacity.Reason = "quota_missing"
	reasonRefused      capacity.Reason = "refused"
)

var declineReasons = []capacity.Reason{
	capacity.Full, capacity.Reserved, capacity.Queued, capacity.TooLarge, reasonNotReady, reasonQuotaMissing, reasonRefused,
}

// settlingTime keeps a quota that fills again as each job ends from costing two lines for every job.
const settlingTime = 2 * time.Second

// declines tells the log and the metrics when an entry stops asking for jobs, and when it asks again.
type declines struct {
	log     *slog.Logger
	counter *prometheus.CounterVec

	mu sync.Mutex
	// reason is empty while jobs are asked for. since is when that last changed between empty and not.
	reason capacity.Reason
	since  time.Time
	logged bool
	// unsureSince is zero while there is either room or a reason.
	unsureSince time.Time
}

// noteError passes over what ends by itself in a moment, and reports whether this is still that moment.
func (d *declines) noteError(err error) (brief bool) {
	short, _ := errors.AsType[*capacity.Shortage](err)
	switch {
	case short != nil && short.Reason != capacity.Behind:
		d.note(short.Reason, short)
	case short == nil && !errors.Is(err, errOvertaken) && !errors.Is(err, errNotListed):
		d.note(reasonRefused, err)
	default:
		brief = true
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if !brief {
		d.unsureSince = time.Time{}
	} else if d.unsureSince.IsZero() {
		d.unsureSince = time.Now()
	}
	return brief && time.Since(d.unsureSince) < reviewInterval
}

// note takes a nil cause for one that the caller logs.
func (d *declines) note(reason capacity.Reason, cause error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.reason == "" {
		d.since = time.Now()
	}
	if d.reason != reason {
		d.reason = reason
		d.counter.WithLabelValues(string(reason)).Inc()
	}
	// Room that is reserved for another request is free again as soon as that is answered.
	if d.logged || cause == nil || reason == capacity.Reserved && time.Since(d.since) < settlingTime {
		return
	}
	d.logged = true
	if short, ok := errors.AsType[*capacity.Shortage](cause); ok && reason != capacity.TooLarge {
		shortfall := short.Shortfall()
		d.log.Info("Declining jobs: there is no room", "reason", reason, "quota", short.Limit.Quota(), "resource", short.Limit.Resource, "shortfall", &shortfall,
			"rollout_headroom", new(short.Headroom))
	} else {
		d.log.Error("Declining jobs", "reason", reason, "error", cause)
	}
}

func (d *declines) relieve() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.unsureSince = (time.Time{})
	if d.reason != "" {
		d.reason = ""
		d.since = time.Now()
	}
}

func (d *declines) review() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.logged && d.reason == "" && time.Since(d.since) >= settlingTime {
		d.logged = false
		d.log.Info("There is room for jobs again")
	}
}

func (d *declines) current() capacity.Reason {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.reason
}
