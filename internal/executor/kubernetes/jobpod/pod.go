package jobpod

import (
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/job"
)

// builder makes one job's pod.
type builder struct {
	*Template
	plan      *job.Plan
	id        Identity
	overrides *jobSettings
	secrets   *secretLayout
	// variable looks up what the config may name in labels, annotations and volumes.
	variable func(name string) string
}

var dnsPolicies = map[string]corev1.DNSPolicy{
	"none":                        corev1.DNSNone,
	"default":                     corev1.DNSDefault,
	"cluster-first":               corev1.DNSClusterFirst,
	"cluster-first-with-host-net": corev1.DNSClusterFirstWithHostNet,
}

// spec returns the pod's spec as patches find it. It holds no secret: those are in the job's Secrets.
func (b *builder) spec(now time.Time) (*corev1.PodSpec, error) {
	settings := b.settings
	volumes, mounts, err := b.volumes()
	if err != nil {
		return nil, err
	}
	containers, err := b.containers(mounts)
	if err != nil {
		return nil, err
	}
	return &corev1.PodSpec{
		Containers:    containers,
		Volumes:       volumes,
		RestartPolicy: corev1.RestartPolicyNever,
		// Until the token expires, the agent may be waiting to report. The pod may be kept after that.
		ActiveDeadlineSeconds:         new(max(int64(b.plan.Record.TokenExpiry().Add(b.plan.Keep.For).Sub(now).Seconds()), 1)),
		TerminationGracePeriodSeconds: settings.PodTerminationGracePeriodSeconds,
		Resources:                     unlessZero(b.overrides.amounts.requirements(podKeyPrefix)),

		SecurityContext:              podSecurity(settings.PodSecurityContext),
		ServiceAccountName:           b.overrides.serviceAccount,
		AutomountServiceAccountToken: settings.AutomountServiceAccountToken,
		ImagePullSecrets:             b.pullSecrets(),

		NodeSelector:      b.overrides.nodeSelector,
		Tolerations:       Tolerations(b.overrides.tolerations),
		Affinity:          affinity(settings.Affinity),
		PriorityClassName: settings.PriorityClassName,
		RuntimeClassName:  unlessZero(settings.RuntimeClassName),
		SchedulerName:     settings.SchedulerName,

		DNSPolicy:   dnsPolicies[settings.DNSPolicy],
		DNSConfig:   dnsConfig(settings.DNSConfig),
		HostAliases: b.hostAliases(),
	}, nil
}

// pullSecrets returns the config's pull secrets and the job's own. The service account's come with the pod's Defaults.
func (b *builder) pullSecrets() []corev1.LocalObjectReference {
	var secrets []corev1.LocalObjectReference
	if !b.settings.UseServiceAccountImagePullSecrets {
		secrets = mapSlice(b.settings.ImagePullSecrets, func(name string) corev1.LocalObjectReference { return corev1.LocalObjectReference{Name: name} })
	}
	if len(b.plan.PullSecret) > 0 {
		secrets = append(secrets, corev1.LocalObjectReference{Name: b.id.Name})
	}
	return secrets
}

func dnsConfig(settings config.DNSConfig) *corev1.PodDNSConfig {
	if len(settings.Nameservers)+len(settings.Searches)+len(settings.Options) == 0 {
		return nil
	}
	return &corev1.PodDNSConfig{
		Nameservers: settings.Nameservers,
		Searches:    settings.Searches,
		Options:     mapSlice(settings.Options, func(option config.DNSOption) corev1.PodDNSConfigOption { return corev1.PodDNSConfigOption(option) }),
	}
}

// hostAliases returns the services' host names, and then the config's. The first line of /etc/hosts that has a name wins.
func (b *builder) hostAliases() []corev1.HostAlias {
	var aliases []corev1.HostAlias
	if hostnames := serviceHostnames(b.plan.Services); len(hostnames) > 0 {
		aliases = append(aliases, corev1.HostAlias{IP: "127.0.0.1", Hostnames: hostnames})
	}
	for _, alias := range b.settings.HostAliases {
		aliases = append(aliases, corev1.HostAlias(alias))
	}
	return aliases
}

// mapSlice converts a list's items. It returns nil for none.
func mapSlice[From, To any](list []From, convert func(From) To) []To {
	var converted []To
	for _, item := range list {
		converted = append(converted, convert(item))
	}
	return converted
}

// unlessZero returns a pointer to the value, or nil for the zero value. In the API's optional fields, empty can mean something other than none.
func unlessZero[T any](value T) *T {
	if reflect.ValueOf(value).IsZero() {
		return nil
	}
	return &value
}
