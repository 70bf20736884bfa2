package jobpod

import (
	"cmp"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

var (
	buildCommand = []string{"sh", "-c", job.AwaitAgent + " build"}
	sharedMount  = corev1.VolumeMount{Name: SharedVolume, MountPath: job.SharedDir}
)

// containers returns build, helper and the services, each with those mounts and its own.
func (b *builder) containers(mounts []corev1.VolumeMount) ([]corev1.Container, error) {
	wanted := jobContainers(b.plan)
	containers := []corev1.Container{b.build(wanted[0]), b.helper()}
	for position, name := range serviceNames(b.plan.Services, b.sidecars) {
		service, err := b.service(position, name, wanted[1+position])
		if err != nil {
			return nil, err
		}
		containers = append(containers, service)
	}
	for i := range containers {
		container := &containers[i]
		container.VolumeMounts = slices.Concat(mounts, container.VolumeMounts)
		container.Lifecycle = lifecycle(b.settings.ContainerLifecycle)
		// A failed container's last lines then arrive with the watch.
		container.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	}
	return containers, nil
}

func (b *builder) build(wanted job.Container) corev1.Container {
	container := b.jobContainer(BuildName, wanted, b.settings.BuildContainerSecurityContext)
	container.Resources = b.overrides.amounts.requirements(buildKeyPrefix)
	container.VolumeMounts = []corev1.VolumeMount{sharedMount}
	if wanted.RunsEntrypoint {
		container.Command = wanted.Entrypoint
		container.Args = buildCommand
		container.Stdin = true
	} else {
		container.Command = buildCommand
	}
	return container
}

// addShellStdinProbe adds a startup probe that starts the agent under an entrypoint that ignores its arguments and becomes a shell.
// The kubelet runs the probe, so the manager need not attach to the pod.
// This comes after the patches, since a probe of theirs would merge with this one into an invalid whole.
func addShellStdinProbe(spec *corev1.PodSpec, plan *job.Plan) {
	if build := findContainer(spec.Containers, BuildName); plan.Build.RunsEntrypoint && build.StartupProbe == nil {
		build.StartupProbe = &corev1.Probe{
			ProbeHandler:     corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"sh", "-c", job.StartInShellScript}}},
			PeriodSeconds:    1,
			TimeoutSeconds:   60,
			FailureThreshold: math.MaxInt32,
		}
	}
}

// startHelperFirst moves the helper to the front, since a kubelet pulls and starts containers in order. The checkout then runs during the pulls.
// This comes after the patches, since those in JSON name containers by their positions under gitlab-runner.
func startHelperFirst(spec *corev1.PodSpec) {
	helper := *findContainer(spec.Containers, HelperName)
	others := slices.DeleteFunc(spec.Containers, func(container corev1.Container) bool { return container.Name == HelperName })
	spec.Containers = slices.Insert(others, 0, helper)
}

// escapeDollars doubles each $, so that the kubelet reads neither $(NAME) as a variable nor $$ as $.
func escapeDollars(word string) string { return strings.ReplaceAll(word, "$", "$$") }

func (b *builder) helper() corev1.Container {
	container := corev1.Container{
		Name:            HelperName,
		Image:           cmp.Or(b.settings.HelperImage, b.agentImage),
		ImagePullPolicy: b.pullPolicy(HelperName, b.settings.PullPolicy),
		Command:         []string{job.AgentProgram, "helper"},
		Resources:       b.overrides.amounts.requirements(helperKeyPrefix),
		SecurityContext: containerSecurity(b.settings, b.settings.HelperContainerSecurityContext),
		Env:             []corev1.EnvVar{{Name: job.NodeVariable, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "spec.nodeName"}}}},
		VolumeMounts: []corev1.VolumeMount{
			sharedMount,
			{Name: PlanVolume, MountPath: path.Dir(job.PlanFile), ReadOnly: true},
			{Name: NoticeVolume, MountPath: path.Dir(job.NoticeFile), ReadOnly: true},
		},
	}
	if len(b.plan.Services) > 0 {
		container.VolumeMounts = append(container.VolumeMounts, startMarkerMount(job.HelperMarker),
			corev1.VolumeMount{Name: StartedVolume, MountPath: job.StartedDir, ReadOnly: true})
	}
	return container
}

// installAgent adds an init container that copies the agent to a helper which runs another image. It comes after the patches,
// so that whatever lets the helper pass a quota or a policy lets the init container pass too.
func (t *Template) installAgent(spec *corev1.PodSpec) {
	helper := findContainer(spec.Containers, HelperName)
	if helper.Image == t.agentImage && t.settings.HelperImage == "" {
		return
	}
	helper.Command = []string{job.SharedAgent, "helper"}
	spec.InitContainers = slices.Insert(spec.InitContainers, 0, corev1.Container{
		Name:                     InitName,
		Image:                    t.agentImage,
		ImagePullPolicy:          helper.ImagePullPolicy,
		Command:                  []string{job.AgentProgram, "install"},
		Resources:                helper.Resources,
		SecurityContext:          helper.SecurityContext,
		VolumeMounts:             []corev1.VolumeMount{sharedMount},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	})
}

// findContainer returns the container of that name, or nil.
func findContainer(containers []corev1.Container, name string) *corev1.Container {
	if index := slices.IndexFunc(containers, func(container corev1.Container) bool { return container.Name == name }); index >= 0 {
		return &containers[index]
	}
	return nil
}

// startMarkerMount returns a mount that tells the helper that a container starts, with no call to the API and no help from the image:
// the kubelet makes a subPath's folder once it has pulled the image, just before it creates the container.
func startMarkerMount(name string) corev1.VolumeMount {
	return corev1.VolumeMount{Name: StartedVolume, MountPath: startMarkerPath, SubPath: name, ReadOnly: true}
}

func (b *builder) service(position int, name string, wanted job.Container) (corev1.Container, error) {
	container := b.jobContainer(name, wanted, b.settings.ServiceContainerSecurityContext)
	for _, alias := range wanted.Aliases {
		if problems := validation.IsDNS1123Subdomain(alias); len(problems) > 0 {
			return container, job.Failf(gitlab.ConfigurationError, "the service alias %q is not a valid host name: %s", alias, problems[0])
		}
	}
	container.Command = wanted.Entrypoint
	container.Args = wanted.Command
	if slices.Equal(container.Command, []string{""}) { // `entrypoint: [""]` clears the image's
		container.Command = wanted.Command
		container.Args = nil
	}
	container.Resources = b.overrides.serviceAmounts[position].requirements(serviceKeyPrefix)
	container.VolumeMounts = []corev1.VolumeMount{startMarkerMount(job.ServiceMarker(position))}
	return container, nil
}

// serviceNames names each service's container after its first alias that is free and fits.
// The others are svc-0, svc-1 and so on, as under gitlab-runner, since patches refer to them by these names.
func serviceNames(services []job.Container, sidecars []string) []string {
	taken := []string{BuildName, HelperName, InitName, StepRunnerInitName, upstreamInitName}
	names := make([]string, len(services))
	unnamed := 0
	for position, service := range services {
		for _, alias := range service.Aliases {
			if !slices.Contains(taken, alias) && !slices.Contains(sidecars, alias) && len(validation.IsDNS1123Label(alias)) == 0 {
				names[position] = alias
				break
			}
		}
		for names[position] == "" || slices.Contains(taken, names[position]) {
			names[position] = "svc-" + strconv.Itoa(unnamed)
			unnamed++
		}
		taken = append(taken, names[position])
	}
	return names
}

// ServicePosition returns the place in the plan of the service that a container runs. A patch may have reordered the containers.
func ServicePosition(container *corev1.Container) (position int, isService bool) {
	mark := mountAt(container, startMarkerPath)
	position, isService = job.ParseServiceMarker(mark.SubPath)
	return position, isService && mark.Name == StartedVolume
}

func serviceHostnames(services []job.Container) []string {
	var hostnames []string
	for _, service := range services {
		for _, hostname := range slices.Concat(service.Hostnames, service.Aliases) {
			if len(validation.IsDNS1123Subdomain(hostname)) == 0 && !slices.Contains(hostnames, hostname) {
				hostnames = append(hostnames, hostname)
			}
		}
	}
	return hostnames
}

// jobContainer returns a container whose image the job chose. Its variables come from the job's Secrets.
func (b *builder) jobContainer(name string, wanted job.Container, settings config.ContainerSecurityContext) corev1.Container {
	security, _ := b.jobSecurity(settings, wanted)
	return corev1.Container{
		Name:            name,
		Image:           wanted.Image,
		ImagePullPolicy: b.pullPolicy(name, wanted.PullPolicies),
		SecurityContext: security,
		Env:             mapSlice(wanted.Variables, b.fromSecret),
	}
}

func lifecycle(settings config.Lifecycle) *corev1.Lifecycle {
	return unlessZero(corev1.Lifecycle{PostStart: hook(settings.PostStart), PreStop: hook(settings.PreStop)})
}

func hook(settings config.Hook) *corev1.LifecycleHandler {
	get := settings.HTTPGet
	socket := settings.TCPSocket
	switch {
	case len(settings.Exec.Command) > 0:
		return &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: settings.Exec.Command}}
	case get.Port != 0:
		return &corev1.LifecycleHandler{HTTPGet: &corev1.HTTPGetAction{
			Host:        get.Host,
			Port:        intstr.FromInt32(get.Port),
			Path:        get.Path,
			Scheme:      corev1.URIScheme(get.Scheme),
			HTTPHeaders: mapSlice(get.HTTPHeaders, func(header config.HTTPHeader) corev1.HTTPHeader { return corev1.HTTPHeader(header) }),
		}}
	case socket.Port != 0:
		return &corev1.LifecycleHandler{TCPSocket: &corev1.TCPSocketAction{Host: socket.Host, Port: intstr.FromInt32(socket.Port)}}
	}
	return nil
}
