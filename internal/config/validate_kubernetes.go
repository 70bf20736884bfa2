package config

import (
	"errors"
	"io/fs"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

var (
	// quantity matches a Kubernetes quantity that is not negative. Importing Kubernetes's own parser would make the agent large.
	quantity      = regexp.MustCompile(`^\+?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?$`)
	namespaceName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	toleration    = regexp.MustCompile(`^([\w./-]+(=[\w.-]*)?)?$`)
	taintEffects  = []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}
)

func (l *loader) checkKubernetes(k *Kubernetes, want completeness) {
	notNegative(l, &k.APIQPS, &k.APIBurst, &k.PollTimeout)
	if seconds := k.PodTerminationGracePeriodSeconds; seconds != nil && *seconds < 0 {
		l.fail(&k.PodTerminationGracePeriodSeconds, CodeInvalidValue, "must not be negative")
	}
	if k.Namespace != "" && !namespaceName.MatchString(k.Namespace) {
		l.fail(&k.Namespace, CodeInvalidValue, "%.70q is not a namespace's name: at most 63 lower-case letters, digits and hyphens", k.Namespace)
	}
	for _, setting := range k.ResourceSettings() {
		l.checkQuantities(setting.Value, setting.Ceiling)
	}
	k.PullPolicy = l.checkPullPolicies(k.PullPolicy)
	k.AllowedPullPolicies = l.checkPullPolicies(k.AllowedPullPolicies)
	l.checkPatterns(k.AllowedImages, k.AllowedServices)
	for _, at := range l.entries(&k.NodeTolerations) {
		if !toleration.MatchString(at.node.name) {
			l.report(at, SeverityError, CodeInvalidValue, `a toleration must have the form "key=value", "key=" or "key"`)
		} else if effect := k.NodeTolerations[at.node.name]; effect != "" && !slices.Contains(taintEffects, effect) {
			l.report(at, SeverityError, CodeInvalidValue, "the effect must be %s, or empty for any, not %.40q", quoteChoices(taintEffects), effect)
		}
	}
	l.checkServices(k.Services)
	l.resolveHelperImage(&k.HelperImage)
	l.checkCapacity(k)
	l.checkWarmPods(k)
	l.checkSizing(k)
	l.checkKeepFailedJobs(&k.KeepFailedJobs)
	l.checkOverwritePatterns(k)
	l.checkSecurity(k)
	l.checkAffinity(&k.Affinity)
	l.checkVolumes(&k.Volumes)
	l.checkNetwork(k)
	l.checkHook(&k.ContainerLifecycle.PostStart)
	l.checkHook(&k.ContainerLifecycle.PreStop)
	for i := range k.PodSpec {
		l.checkPatch(&k.PodSpec[i], want)
	}
}

func (l *loader) checkQuantities(amounts ...*string) {
	for _, amount := range amounts {
		if *amount != "" && !quantity.MatchString(*amount) {
			l.fail(amount, CodeInvalidValue, `%.40q is not a quantity such as "500m", "2" or "4Gi"`, *amount)
		}
	}
}

func (l *loader) required(fields ...*string) {
	for _, field := range fields {
		if *field == "" {
			l.fail(field, CodeMissing, "is required")
		}
	}
}

// checkOverwritePatterns validates the *_overwrite_allowed patterns. A broken one is only a warning:
// it allows nothing, and jobs that do not set the variable still run.
func (l *loader) checkOverwritePatterns(k *Kubernetes) {
	for _, pattern := range []*string{
		&k.NamespaceOverwriteAllowed, &k.ServiceAccountOverwriteAllowed, &k.PodLabelsOverwriteAllowed,
		&k.PodAnnotationsOverwriteAllowed, &k.NodeSelectorOverwriteAllowed, &k.NodeTolerationsOverwriteAllowed,
	} {
		if _, err := regexp.Compile(*pattern); err != nil {
			l.warn(pattern, CodeInvalidValue, `%.40q is not a regular expression, so every job that sets the variable fails; write one such as "^ci-.*$"`, *pattern)
		}
	}
}

func (l *loader) checkNetwork(k *Kubernetes) {
	l.oneOf(&k.DNSPolicy, "cluster-first", "cluster-first-with-host-net", "default", "none")
	servers := k.DNSConfig.Nameservers
	if k.DNSPolicy == "none" && len(servers) == 0 {
		l.fail(&k.DNSPolicy, CodeInvalidValue, `"none" needs nameservers in [runners.kubernetes.dns_config]`)
	}
	if len(servers) > 3 {
		l.fail(&k.DNSConfig.Nameservers, CodeInvalidValue, "Kubernetes takes at most 3")
	}
	for i := range servers {
		l.checkIP(&servers[i])
	}
	for i := range k.DNSConfig.Options {
		l.required(&k.DNSConfig.Options[i].Name)
	}
	for i := range k.HostAliases {
		l.checkIP(&k.HostAliases[i].IP)
	}
}

func (l *loader) checkIP(field *string) {
	if _, err := netip.ParseAddr(*field); err != nil {
		l.fail(field, CodeInvalidValue, "must be an IP address, not %.60q", *field)
	}
}

func (l *loader) checkHook(hook *Hook) {
	actions := min(len(hook.Exec.Command), 1)
	checkPort := func(table any, port *int32) {
		if at := l.locations[table]; at.set && !at.node.isZero() {
			actions++
			if *port < 1 || *port > 65535 {
				l.fail(port, CodeInvalidValue, "must be from 1 to 65535")
			}
		}
	}
	checkPort(&hook.HTTPGet, &hook.HTTPGet.Port)
	checkPort(&hook.TCPSocket, &hook.TCPSocket.Port)
	l.oneOf(&hook.HTTPGet.Scheme, "HTTP", "HTTPS")
	if actions > 1 {
		l.fail(hook, CodeInvalidValue, "must have only one of exec, http_get and tcp_socket")
	}
}

// checkPatch validates a pod_spec patch. It also reads patch_path into Patch, so that a pod depends on nothing but the loaded config.
func (l *loader) checkPatch(p *PodPatch, want completeness) {
	l.oneOf(&p.PatchType, "strategic", "merge", "json")
	switch {
	case p.PatchPath != "" && p.Patch != "":
		l.fail(&p.PatchPath, CodeInvalidValue, "cannot be set together with patch")
		return
	case p.PatchPath != "":
		data, err := ReadFile(p.PatchPath)
		if want == partial && errors.Is(err, fs.ErrNotExist) { // it may be where the manager will run
			l.warn(&p.PatchPath, CodeMissing, "%s is not on this machine, so the patch is not checked", p.PatchPath)
			return
		}
		if err != nil {
			l.fail(&p.PatchPath, CodeInvalidValue, "cannot be read: %v", err)
			return
		}
		if len(data) > MaxSize {
			l.fail(&p.PatchPath, CodeInvalidValue, "the file is larger than %d MiB", MaxSize>>20)
			return
		}
		p.Patch = string(data)
	}
	if strings.TrimSpace(p.Patch) == "" {
		l.warn(p, CodeNoEffect, "has no effect: the patch is empty")
	}
}
