package config

import (
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/schedule"
)

// Capacity is [runners.kubernetes.capacity].
type Capacity struct {
	// Enabled makes the runner ask for a job only when the namespace's quotas have room for its pod. Default true.
	Enabled *bool `toml:"enabled"`
	// Quota names a ResourceQuota that must exist and apply to job pods, or no job is asked for. The others apply too. Default: none must.
	Quota string `toml:"quota"`
	// Reserve is the size that is held until a job is known: "max" for the largest that overrides allow,
	// or "default" for the configured one. Default "max".
	Reserve string `toml:"reserve"`
	// Reservation replaces amounts of that size, by a quota's names for them, as in `"requests.memory" = "12Gi"`. Default: none.
	Reservation map[string]string `toml:"reservation"`
}

// IsOn reports whether job requests wait for room in the quotas.
func (c Capacity) IsOn() bool { return c.Enabled == nil || *c.Enabled }

// IsExplicit reports whether that is on explicitly, rather than by default.
func (c Capacity) IsExplicit() bool {
	return c.IsOn() && (c.Enabled != nil || c.Quota != "" || c.Reserve != "" || len(c.Reservation) > 0)
}

// PausePods is [runners.kubernetes.autoscaler].
type PausePods struct {
	// MaxPausePods caps each manager's pause pods. Default: no cap.
	MaxPausePods int `toml:"max_pause_pods"`
	// Image is a program that does nothing. Default "registry.k8s.io/pause:3.10".
	Image string `toml:"pause_pod_image"`
	// ImagePullSecrets names Secrets that hold the login for that image. Default: none.
	ImagePullSecrets []string `toml:"pause_pod_image_pull_secrets"`
	// PriorityClassName must rank below the jobs' class. Default "gitlab-runner-idle-capacity", which is created with the value -1.
	PriorityClassName string `toml:"pause_pod_priority_class_name"`
	// Policies say how many pause pods there are. The last that covers the present applies. Default: there are none.
	Policies []ScalingPolicy `toml:"policy"`
}

// ScalingPolicy says how much is kept warm during some periods.
type ScalingPolicy struct {
	// Periods are spans in cron's five fields: "* 8-18 * * mon-fri" is 08:00 to 18:59. Default: always.
	Periods []string `toml:"periods"`
	// Timezone is the periods' zone, such as "Europe/Berlin". Default: the manager's.
	Timezone string `toml:"timezone"`
	// IdleCount is the least number of jobs that there is spare room for. Default 0.
	IdleCount int `toml:"idle_count"`
	// IdleTime is how long spare room stays after it is no longer wanted. Default "5m".
	IdleTime *Duration `toml:"idle_time"`
	// ScaleFactor raises the number to this many for each running job. Default 0.
	ScaleFactor float64 `toml:"scale_factor"`
	// ScaleFactorLimit caps what scale_factor asks for. Default: no cap.
	ScaleFactorLimit int `toml:"scale_factor_limit"`
}

// ScheduledPolicies returns the policies with their defaults.
func (p PausePods) ScheduledPolicies() []schedule.Policy { return scheduledPolicies(p.Policies) }

func scheduledPolicies(configured []ScalingPolicy) (policies []schedule.Policy) {
	for _, policy := range configured {
		idleTime := 5 * time.Minute
		if policy.IdleTime != nil {
			idleTime = time.Duration(*policy.IdleTime)
		}
		policies = append(policies, schedule.Policy{
			Periods:          policy.Periods,
			Timezone:         policy.Timezone,
			IdleCount:        policy.IdleCount,
			ScaleFactor:      policy.ScaleFactor,
			ScaleFactorLimit: policy.ScaleFactorLimit,
			IdleTime:         idleTime,
		})
	}
	return policies
}

func (l *loader) checkCapacity(k *Kubernetes) {
	c := &k.Capacity
	l.oneOf(&c.Reserve, "max", "default")
	for _, at := range l.entries(&c.Reservation) {
		name := at.node.name
		switch value, read := c.Reservation[name]; {
		case !read || at.node.kind != kindString || l.hasPlaceholder(at.node.text):
		case !isPodResource(name):
			l.report(at, SeverityError, CodeInvalidValue, `is not a quota's name for what a pod uses, such as "requests.memory" or "limits.cpu"`)
		case !quantity.MatchString(value):
			l.report(at, SeverityError, CodeInvalidValue, `must be a quantity such as "500m" or "2Gi", not %.40q`, value)
		}
	}
	if k.NamespacePerJob && c.IsExplicit() {
		l.warn(c, CodeNoEffect, "has no effect: with namespace_per_job no quota covers all jobs, so they are taken whether or not there is room")
	}

	notNegative(l, &k.RetryLimit, &k.PausePods.MaxPausePods)
	for i := range k.PausePods.Policies {
		l.checkPolicy(&k.PausePods.Policies[i])
	}
	if at := l.locations[&k.PausePods]; at.set && !at.node.isZero() && !l.isSet(&k.PausePods.Policies) {
		l.warn(&k.PausePods, CodeNoEffect, "has no effect without a policy; add [[runners.kubernetes.autoscaler.policy]] with an idle_count")
	}
}

func isPodResource(name string) bool {
	kind, _, _ := strings.Cut(name, ".")
	return kind == "requests" || kind == "limits" || name == "cpu" || name == "memory" || name == "ephemeral-storage" || strings.HasPrefix(name, "hugepages-")
}

func (l *loader) checkPolicy(p *ScalingPolicy) {
	notNegative(l, &p.IdleCount, &p.ScaleFactorLimit)
	if p.IdleTime != nil && *p.IdleTime < 0 {
		l.fail(&p.IdleTime, CodeInvalidValue, "must not be negative")
	}
	l.checkScaling(&p.ScaleFactor, p.Periods, &p.Timezone, schedule.Parse)
}
