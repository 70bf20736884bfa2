package config

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

func (l *loader) checkSecurity(k *Kubernetes) {
	for _, ids := range [][]string{k.AllowedUsers, k.AllowedGroups} {
		for i, id := range ids {
			if _, err := strconv.ParseUint(id, 10, 31); err != nil {
				l.warn(&ids[i], CodeNoEffect, "%.40q allows nobody: Kubernetes knows users and groups only by number", id)
			}
		}
	}
	pod := &k.PodSecurityContext
	l.checkIDs(&pod.RunAsUser, &pod.RunAsGroup, &pod.FSGroup)
	for i := range pod.SupplementalGroups {
		l.checkID(&pod.SupplementalGroups[i], pod.SupplementalGroups[i])
	}
	l.checkProfiles(&pod.SeccompProfile, &pod.AppArmorProfile)

	// Containers share settings, and each mistake is reported once.
	reported := map[any]bool{}
	conflict := func(own, shared any, ownIsSet bool, message string) {
		if ownIsSet {
			shared = own
		}
		if !reported[shared] {
			reported[shared] = true
			l.fail(shared, CodeInvalidValue, "%s", message)
		}
	}
	for _, c := range []*ContainerSecurityContext{&k.BuildContainerSecurityContext, &k.HelperContainerSecurityContext, &k.ServiceContainerSecurityContext} {
		l.checkIDs(&c.RunAsUser, &c.RunAsGroup)
		l.checkProfiles(&c.SeccompProfile, &c.AppArmorProfile)
		if mode := strings.TrimSpace(c.ProcMount); mode != "" { // gitlab-runner takes this one in any letter case
			c.ProcMount = strings.ToUpper(mode[:1]) + strings.ToLower(mode[1:])
		}
		l.oneOf(&c.ProcMount, "Default", "Unmasked")
		privileged := *cmp.Or(c.Privileged, &k.Privileged)
		mayEscalate := *cmp.Or(c.AllowPrivilegeEscalation, k.AllowPrivilegeEscalation, new(true))
		if privileged && !mayEscalate {
			conflict(&c.AllowPrivilegeEscalation, &k.AllowPrivilegeEscalation, c.AllowPrivilegeEscalation != nil,
				"cannot be false for a privileged container, and Kubernetes refuses such a pod; set privileged = false for that container too")
		}
		nonRoot := *cmp.Or(c.RunAsNonRoot, pod.RunAsNonRoot, new(false))
		user := cmp.Or(c.RunAsUser, pod.RunAsUser)
		if nonRoot && user != nil && *user == 0 {
			conflict(&c.RunAsUser, &pod.RunAsUser, c.RunAsUser != nil, "cannot be 0 with run_as_non_root, or the container would never start")
		}
	}
}

func (l *loader) checkIDs(fields ...**int64) {
	for _, field := range fields {
		if *field != nil {
			l.checkID(field, **field)
		}
	}
}

func (l *loader) checkID(field any, id int64) {
	if id < 0 || id > math.MaxInt32 {
		l.fail(field, CodeInvalidValue, "must be from 0 to %d", math.MaxInt32)
	}
}

func (l *loader) checkProfiles(profiles ...*Profile) {
	for _, profile := range profiles {
		l.oneOf(&profile.Type, "RuntimeDefault", "Localhost", "Unconfined")
		if profile.Type == "Localhost" {
			l.required(&profile.LocalhostProfile)
		} else if profile.LocalhostProfile != "" {
			l.warn(&profile.LocalhostProfile, CodeNoEffect, `has no effect without type = "Localhost"`)
		}
	}
}

var (
	labelOperators = []string{"In", "NotIn", "Exists", "DoesNotExist"}
	nodeOperators  = slices.Concat(labelOperators, []string{"Gt", "Lt"})
)

func (l *loader) checkAffinity(a *Affinity) {
	checkNodes := func(term NodeSelectorTerm) {
		l.checkRequirements(term.MatchExpressions, nodeOperators)
		l.checkRequirements(term.MatchFields, []string{"In", "NotIn"})
	}
	for _, term := range a.NodeAffinity.Required.Terms {
		checkNodes(term)
	}
	for i, preferred := range a.NodeAffinity.Preferred {
		l.checkWeight(&a.NodeAffinity.Preferred[i].Weight)
		checkNodes(preferred.Preference)
	}
	for _, pods := range []PodAffinity{a.PodAffinity, a.PodAntiAffinity} {
		for i := range pods.Required {
			l.checkPodTerm(&pods.Required[i])
		}
		for i := range pods.Preferred {
			l.checkWeight(&pods.Preferred[i].Weight)
			l.checkPodTerm(&pods.Preferred[i].Term)
		}
	}
}

func (l *loader) checkWeight(weight *int32) {
	if *weight < 1 || *weight > 100 {
		l.fail(weight, CodeInvalidValue, "must be from 1 to 100")
	}
}

func (l *loader) checkPodTerm(term *PodAffinityTerm) {
	l.required(&term.TopologyKey)
	for _, selector := range []*LabelSelector{term.LabelSelector, term.NamespaceSelector} {
		if selector != nil {
			l.checkRequirements(selector.MatchExpressions, labelOperators)
		}
	}
}

func (l *loader) checkRequirements(requirements []Requirement, operators []string) {
	for i := range requirements {
		r := &requirements[i]
		l.required(&r.Key, &r.Operator)
		l.oneOf(&r.Operator, operators...)
		switch values := len(r.Values); {
		case (r.Operator == "In" || r.Operator == "NotIn") && values == 0:
			l.fail(&r.Values, CodeMissing, "is required with the operator %q", r.Operator)
		case (r.Operator == "Exists" || r.Operator == "DoesNotExist") && values > 0:
			l.fail(&r.Values, CodeInvalidValue, "must be empty with the operator %q", r.Operator)
		case (r.Operator == "Gt" || r.Operator == "Lt") && values != 1:
			l.fail(&r.Values, CodeInvalidValue, "must hold one number with the operator %q", r.Operator)
		}
	}
}

var volumeName = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?$`)

// checkVolumes validates each volume by itself. How they fit together depends on the pod.
func (l *loader) checkVolumes(volumes *Volumes) {
	for i := range volumes.HostPath {
		v := &volumes.HostPath[i]
		l.checkMount(&v.Name, &v.MountPath, &v.SubPath)
		l.checkPropagation(&v.MountPropagation)
		if strings.Contains(cmp.Or(v.HostPath, v.MountPath), "$") {
			l.warn(&v.HostPath, CodeNoEffect, "variables are not filled in here, so the node's path has a \"$\" in it; put them in sub_path")
		}
	}
	for i := range volumes.PVC {
		v := &volumes.PVC[i]
		if strings.Contains(v.Name, "$") {
			l.checkPaths(&v.MountPath, &v.SubPath)
		} else {
			l.checkMount(&v.Name, &v.MountPath, &v.SubPath)
		}
		l.checkPropagation(&v.MountPropagation)
	}
	for _, objects := range [][]ObjectVolume{volumes.ConfigMap, volumes.Secret} {
		for i := range objects {
			l.checkMount(&objects[i].Name, &objects[i].MountPath, &objects[i].SubPath)
		}
	}
	for i := range volumes.EmptyDir {
		v := &volumes.EmptyDir[i]
		l.checkMount(&v.Name, &v.MountPath, &v.SubPath)
		l.checkPropagation(&v.MountPropagation)
		v.SizeLimit = strings.TrimSpace(v.SizeLimit)
		l.checkQuantities(&v.SizeLimit)
		if !strings.HasPrefix(v.Medium, "HugePages-") {
			l.oneOf(&v.Medium, "Memory", "HugePages")
		}
	}
	for i := range volumes.CSI {
		v := &volumes.CSI[i]
		l.checkMount(&v.Name, &v.MountPath, &v.SubPath)
		l.required(&v.Driver)
	}
	for i := range volumes.NFS {
		v := &volumes.NFS[i]
		l.checkMount(&v.Name, &v.MountPath, &v.SubPath)
		l.required(&v.Server, &v.Path)
	}
}

func (l *loader) checkMount(name, mountPath, subPath *string) {
	l.required(name)
	if *name != "" && !volumeName.MatchString(*name) {
		l.fail(name, CodeInvalidValue, "%.70q is not a volume's name: at most 63 lower-case letters, digits, hyphens and dots", *name)
	}
	l.checkPaths(mountPath, subPath)
}

func (l *loader) checkPaths(mountPath, subPath *string) {
	l.required(mountPath)
	if strings.HasPrefix(*subPath, "/") || slices.Contains(strings.Split(*subPath, "/"), "..") {
		l.fail(subPath, CodeInvalidValue, `must be a relative path without ".."`)
	}
}

func (l *loader) checkPropagation(mode *string) {
	l.oneOf(mode, "None", "HostToContainer", "Bidirectional")
}
