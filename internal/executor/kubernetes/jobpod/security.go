package jobpod

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/job"
)

func podSecurity(settings config.PodSecurityContext) *corev1.PodSecurityContext {
	return unlessZero(corev1.PodSecurityContext{
		RunAsUser:          settings.RunAsUser,
		RunAsGroup:         settings.RunAsGroup,
		RunAsNonRoot:       settings.RunAsNonRoot,
		FSGroup:            settings.FSGroup,
		SupplementalGroups: settings.SupplementalGroups,
		SELinuxOptions:     unlessZero(corev1.SELinuxOptions{Type: settings.SELinuxType}),
		SeccompProfile:     seccomp(settings.SeccompProfile),
		AppArmorProfile:    appArmor(settings.AppArmorProfile),
	})
}

// containerSecurity lays a container's own settings over those for all containers.
func containerSecurity(all *config.Kubernetes, own config.ContainerSecurityContext) *corev1.SecurityContext {
	return &corev1.SecurityContext{
		RunAsUser:                own.RunAsUser,
		RunAsGroup:               own.RunAsGroup,
		RunAsNonRoot:             own.RunAsNonRoot,
		Privileged:               cmp.Or(own.Privileged, unlessZero(all.Privileged)),
		AllowPrivilegeEscalation: cmp.Or(own.AllowPrivilegeEscalation, all.AllowPrivilegeEscalation),
		Capabilities:             capabilities(all, own.Capabilities),
		ReadOnlyRootFilesystem:   own.ReadOnlyRootFilesystem,
		ProcMount:                unlessZero(corev1.ProcMountType(own.ProcMount)),
		SELinuxOptions:           unlessZero(corev1.SELinuxOptions{Type: own.SELinuxType}),
		SeccompProfile:           seccomp(own.SeccompProfile),
		AppArmorProfile:          appArmor(own.AppArmorProfile),
	}
}

// capabilities returns what a container adds and drops.
// It drops NET_RAW by default, as gitlab-runner does: with it, a job could forge its neighbours' traffic.
func capabilities(all *config.Kubernetes, own config.Capabilities) *corev1.Capabilities {
	const netRaw = "NET_RAW"
	add := own.Add
	drop := own.Drop
	if add == nil {
		add = slices.DeleteFunc(slices.Clone(all.CapAdd), func(name string) bool { return slices.Contains(all.CapDrop, name) })
	}
	if drop == nil {
		drop = all.CapDrop
		if !slices.Contains(all.CapAdd, netRaw) {
			drop = slices.Concat(drop, []string{netRaw})
		}
	}
	list := func(names []string) []corev1.Capability {
		return mapSlice(slices.Compact(slices.Sorted(slices.Values(names))), func(name string) corev1.Capability { return corev1.Capability(name) })
	}
	return unlessZero(corev1.Capabilities{Add: list(add), Drop: list(drop)})
}

func seccomp(profile config.Profile) *corev1.SeccompProfile {
	return unlessZero(corev1.SeccompProfile{Type: corev1.SeccompProfileType(profile.Type), LocalhostProfile: localhostProfile(profile)})
}

func appArmor(profile config.Profile) *corev1.AppArmorProfile {
	return unlessZero(corev1.AppArmorProfile{Type: corev1.AppArmorProfileType(profile.Type), LocalhostProfile: localhostProfile(profile)})
}

func localhostProfile(profile config.Profile) *string {
	if profile.Type != "Localhost" {
		return nil
	}
	return &profile.LocalhostProfile
}

// jobSecurity is containerSecurity with the ids that the job asks for in kubernetes:user, where the config sets none.
// It returns a warning for each that does not apply. As under gitlab-runner, the job runs without it.
func (t *Template) jobSecurity(own config.ContainerSecurityContext, wanted job.Container) (_ *corev1.SecurityContext, warnings []string) {
	security := containerSecurity(t.settings, own)
	pod := t.settings.PodSecurityContext
	user, group, _ := strings.Cut(wanted.User, ":")
	for _, id := range []struct {
		kind, text string
		target     **int64
		fixed      *int64
		allowed    []string
	}{
		{"user", user, &security.RunAsUser, cmp.Or(own.RunAsUser, pod.RunAsUser), t.settings.AllowedUsers},
		{"group", group, &security.RunAsGroup, cmp.Or(own.RunAsGroup, pod.RunAsGroup), t.settings.AllowedGroups},
	} {
		ignore := func(format string, args ...any) {
			warnings = append(warnings, fmt.Sprintf("Ignoring the %s in kubernetes:user for %s: ", id.kind, wanted.Image)+fmt.Sprintf(format, args...))
		}
		number, isNumber := parseID(id.text)
		switch {
		case id.text == "" || isNumber && id.fixed != nil && number == *id.fixed:
		case id.fixed != nil:
			ignore("this runner sets run_as_%s to %d", id.kind, *id.fixed)
		case !isNumber:
			ignore("%.40q is not a number", id.text)
		case !allowsID(id.allowed, number):
			ignore("%d is not in this runner's allowed_%ss", number, id.kind)
		default:
			*id.target = &number
		}
	}
	return security, warnings
}

func parseID(text string) (int64, bool) {
	id, err := strconv.ParseInt(text, 10, 32)
	return id, err == nil && id >= 0
}

// allowsID reports whether a user or group id is in the list. An empty list allows all but root.
func allowsID(allowed []string, id int64) bool {
	return len(allowed) == 0 && id != 0 || slices.ContainsFunc(allowed, func(entry string) bool {
		number, isNumber := parseID(entry)
		return isNumber && number == id
	})
}
