package config

import (
	"cmp"
	"time"
)

const (
	defaultKeptJobs = 5
	// maxKeepDuration bounds how long a job's secrets outlast it.
	maxKeepDuration = 24 * time.Hour
)

// KeepFailedJobs is keep_failed_jobs, in [runners.kubernetes] and [runners.docker].
type KeepFailedJobs struct {
	// Duration is how long a failed job's pod or containers stay for `berth debug`, such as "15m". Default: they are removed at once.
	Duration Duration `toml:"duration"`
	// Limit is how many stay at once, among all the entry's managers. The oldest goes when there are more. Default 5.
	Limit int `toml:"limit"`
}

// IsOn reports whether failed jobs are kept.
func (k KeepFailedJobs) IsOn() bool { return k.Duration > 0 }

// MaxJobs returns Limit, or its default.
func (k KeepFailedJobs) MaxJobs() int { return cmp.Or(k.Limit, defaultKeptJobs) }

func (l *loader) checkKeepFailedJobs(k *KeepFailedJobs) {
	notNegative(l, &k.Limit)
	switch duration := time.Duration(k.Duration); {
	case duration == 0 && k.Limit > 0:
		l.warn(&k.Limit, CodeNoEffect, "has no effect without duration")
	case duration != 0 && (duration < time.Second || duration > maxKeepDuration):
		l.fail(&k.Duration, CodeInvalidValue, `must be from "1s" to "24h", and have a unit, as in "15m"`)
	}
}
