package quota

import (
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-ci/berth/internal/capacity"
	"github.com/berth-ci/berth/internal/logonce"
)

// The reasons for declining that are not a shortage.
const (
	reasonNotReady     capacity.Reason = "cluster_not_ready"
	reasonQuotaMissing capacity.Reason = "quota_missing"
	reasonRefused      capacity.Reason = "refused"
)

var declineReasons = []capacity.Reason{
	capacity.Full, capacity.Reserved, capacity.JobWaiting, capacity.TooLarge, reasonNotReady, reasonQuotaMissing, reasonRefused,
}

// declineLogDelay is how long a change must last to be logged. It keeps a quota that fills again as each job ends from costing two lines a job.
const declineLogDelay = 2 * time.Second

// declineReporter tells the log and the metrics when an entry stops asking for jobs, and when it asks again.
type declineReporter struct {
	log     *slog.Logger
	counter *prometheus.CounterVec

	mu sync.Mutex
	// reason is why no job is asked for, or empty.
	reason capacity.Reason
	// since is when reason last changed between empty and not.
	since time.Time
	// logged lasts from the line that says that jobs are declined until the line that says that there is room.
	logged logonce.Problem
	// briefSince is when a run of errors that end by themselves began, or zero.
	briefSince time.Time
}

// recordError records why a reservation failed. An error that ends by itself, such as a conflict, is no reason to decline:
// for these it returns true, until they have lasted for recheckInterval.
func (d *declineReporter) recordError(err error) (brief bool) {
	shortage, _ := errors.AsType[*capacity.Shortage](err)
	switch {
	case shortage != nil && shortage.Reason != capacity.ViewBehind:
		d.record(shortage.Reason, shortage)
	case shortage == nil && !errors.Is(err, errClaimsConflict) && !errors.Is(err, errPodsNotListed):
		d.record(reasonRefused, err)
	default:
		brief = true
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if !brief {
		d.briefSince = time.Time{}
	} else if d.briefSince.IsZero() {
		d.briefSince = time.Now()
	}
	return brief && time.Since(d.briefSince) < recheckInterval
}

// record counts a reason to decline jobs, and logs the first cause. The cause is nil if the caller logs it.
func (d *declineReporter) record(reason capacity.Reason, cause error) {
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
	if cause == nil || reason == capacity.Reserved && time.Since(d.since) < declineLogDelay {
		return
	}
	if !d.logged.Occurred("") {
		return
	}
	if shortage, ok := errors.AsType[*capacity.Shortage](cause); ok && reason != capacity.TooLarge {
		shortfall := shortage.Shortfall()
		d.log.Info("Declining jobs: there is no room", "reason", reason, "quota", shortage.Limit.Quota(), "resource", shortage.Limit.Resource, "shortfall", &shortfall,
			"rollout_headroom", new(shortage.Headroom))
	} else {
		d.log.Error("Declining jobs", "reason", reason, "error", cause)
	}
}

// recordRoom records that a reservation has succeeded.
func (d *declineReporter) recordRoom() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.briefSince = time.Time{}
	if d.reason != "" {
		d.reason = ""
		d.since = time.Now()
	}
}

// logRecovery logs that there is room again, once that has lasted.
func (d *declineReporter) logRecovery() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.reason == "" && time.Since(d.since) >= declineLogDelay && d.logged.Ended() {
		d.log.Info("There is room for jobs again")
	}
}

// current returns why jobs are declined now, or "".
func (d *declineReporter) current() capacity.Reason {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.reason
}
