package check

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-ci/berth/internal/config"
)

// newNodeSeconds is the shortest poll_timeout that lets a cluster autoscaler boot a node, and that node pull the images.
const newNodeSeconds = 180

// advise reports settings that are valid, but unlikely to do what their author wants.
func (e entry) advise() {
	e.adviseOnCache()
	switch {
	case e.runner.UsesDocker():
		e.adviseOnDocker()
	case e.runner.InCluster():
		e.adviseOnKubernetes()
	case e.runner.OverSSH():
		e.adviseOnSSH()
	}
	if e.runner.HasMachines() {
		e.adviseOnPool()
	}
	if first := e.parent.ResolvedCells()[0]; first.InContainers() != e.runner.InContainers() {
		e.warn(&e.runner.Executor, CodeMixedCells, "a job may get any cell, but its image and services are used by only one of %q and %q; give each a runner of its own",
			first.Executor, e.runner.Executor)
	}
}

func (e entry) adviseOnKubernetes() {
	k := &e.runner.Kubernetes
	if k.PollTimeout > 0 && k.PollTimeout < newNodeSeconds {
		e.warn(&k.PollTimeout, CodeShortPollTimeout,
			"%d s is too short for a new node to start and pull images, so a job that has to wait for one fails; use %d or more", k.PollTimeout, newNodeSeconds)
	}
	if strings.HasPrefix(k.PriorityClassName, "system-") {
		e.warn(&k.PriorityClassName, CodeSystemPriority,
			"this built-in class is for what keeps the cluster alive, so jobs would evict other workloads; give them a PriorityClass of their own")
	}
	e.adviseOnPatterns(k.AllowedImages, "image")
	e.adviseOnPatterns(k.AllowedServices, "service")
	e.adviseOnOverwritePatterns()
	e.compareResources()
	e.tryPod()
}

func (e entry) adviseOnCache() {
	// A Type or a bucket that does not work has its own finding.
	cache := &e.runner.Cache
	shortLived := e.runner.InCluster() || e.runner.HasMachines()
	if shortLived && !cache.HasBucket() && !e.HasFinding(cache) && !e.isUnread(&cache.Type) && !e.hasCacheVolume() {
		e.warn(cache, CodeNoSharedCache,
			`there is no shared cache, and workers are short-lived, so what a job caches is lost; set Type = "s3" here, and a bucket in [runners.cache.s3]`)
	}
}

// isUnread reports whether a field has a value that is wrong, or not known until Helm has run.
func (e entry) isUnread(field *string) bool { return *field == "" && !e.IsUsable(field) }

func (e entry) hasCacheVolume() bool {
	volumes := e.runner.Kubernetes.Volumes
	return e.IsSet(&e.runner.CacheDir) && len(volumes.PVC)+len(volumes.NFS)+len(volumes.CSI)+len(volumes.HostPath) > 0
}

// adviseOnPatterns warns of an image pattern such as "*", which does not match "/".
func (e entry) adviseOnPatterns(patterns []string, kind string) {
	crossesSlash := slices.ContainsFunc(patterns, func(pattern string) bool {
		return strings.HasPrefix(pattern, "*") && strings.Contains(pattern, "/") || pattern == "**"
	})
	if index := slices.IndexFunc(patterns, func(pattern string) bool { return pattern == "*" || pattern == "*:*" }); index >= 0 && !crossesSlash {
		e.warn(&patterns[index], config.CodeNoEffect,
			`%q does not match "/", so it allows no %s from a registry or a group; write "**" to allow all, or list the registries as "host/**"`, patterns[index], kind)
	}
}

// Sample values for the *_overwrite_allowed patterns. One that matches all of them restricts nothing.
var (
	anyNames = []string{"kube-system", "default", "q7"}
	anyPairs = []string{"node-role.kubernetes.io/control-plane=true", "app=web", "q7=z9"}
)

func (e entry) adviseOnOverwritePatterns() {
	k := &e.runner.Kubernetes
	for _, setting := range []struct {
		pattern     *string
		probes      []string
		consequence string
	}{
		{&k.NamespaceOverwriteAllowed, anyNames, "run in any namespace that the manager can use, and read its Secrets"},
		{&k.ServiceAccountOverwriteAllowed, anyNames, "take the rights of any service account in its namespace"},
		{&k.NodeSelectorOverwriteAllowed, anyPairs, "choose any node"},
		{&k.NodeTolerationsOverwriteAllowed, anyPairs, "tolerate any taint, and so run on reserved nodes"},
		{&k.PodLabelsOverwriteAllowed, anyPairs, "take any label, and so join Services and NetworkPolicies meant for others"},
		{&k.PodAnnotationsOverwriteAllowed, anyPairs, "set any annotation, such as one that grants a cloud role"},
	} {
		allowed, err := regexp.Compile(*setting.pattern)
		if *setting.pattern == "" || err != nil {
			continue
		}
		if _, err := strconv.ParseBool(*setting.pattern); err == nil {
			e.warn(setting.pattern, config.CodeNoEffect,
				`this is a regular expression, not a switch, so only values that contain %q pass; name what jobs may set, as in "^ci-.+$", or remove the key to allow none`, *setting.pattern)
		} else if !slices.ContainsFunc(setting.probes, func(probe string) bool { return !allowed.MatchString(probe) }) {
			e.warn(setting.pattern, CodeOpenOverride, `this allows anything, so any job can %s; name what jobs may set, as in "^ci-.+$"`, setting.consequence)
		}
	}
}
