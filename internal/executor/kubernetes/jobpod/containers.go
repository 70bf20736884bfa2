package jobpod

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// awaitAgent needs nothing of the job's image but a shell. Where `sleep` is missing or takes whole seconds, it does without.
const awaitAgent = `trap 'exit 0' TERM; until [ -e ` + job.InvitationFile + ` ]; do sleep 0.01 || sleep 1; done 2>/dev/null; exec ` + job.SharedAgent + ` build`

var pullPolicies = map[string]corev1.PullPolicy{"always": corev1.PullAlways, "if-not-present": corev1.PullIfNotPresent, "never": corev1.PullNever}

func (t *Template) addContainers(spec *corev1.PodSpec, plan *job.Plan, secretName string) error {
	build, err := t.jobContainer(BuildName, plan.Build, t.buildResources)
	if err != nil {
		return err
	}
	shared := corev1.VolumeMount{Name: SharedVolume, MountPath: job.SharedDir}
	build.Command, build.VolumeMounts = []string{"sh", "-c", awaitAgent}, append(build.VolumeMounts, shared)

	helper := t.container(HelperName, t.agentImage, cmp.Or(t.settings.PullPolicy...), t.helperResources)
	helper.Command = []string{job.AgentProgram, "helper"}
	helper.VolumeMounts = append(helper.VolumeMounts, shared, corev1.VolumeMount{Name: PlanVolume, MountPath: path.Dir(job.PlanFile), ReadOnly: true})
	if t.settings.HelperImage != "" {
		install := helper
		install.Name, install.Command, install.VolumeMounts = InitName, []string{job.AgentProgram, "install"}, []corev1.VolumeMount{shared}
		spec.InitContainers = []corev1.Container{install}
		helper.Image, helper.Command = helperImage(t.settings.HelperImage, plan), []string{job.SharedAgent, "helper"}
	}
	if len(plan.Services) > 0 {
		helper.VolumeMounts = append(helper.VolumeMounts, startMark(job.HelperMark),
			corev1.VolumeMount{Name: StartedVolume, MountPath: job.StartedDir, ReadOnly: true},
			corev1.VolumeMount{Name: NoticeVolume, MountPath: path.Dir(job.NoticeFile), ReadOnly: true})
	}
	spec.Containers = []corev1.Container{build, helper}
	return t.addServices(spec, plan, secretName)
}

// helperImage fills in the runner's own variables. A job's would let it choose the image.
func helperImage(image string, plan *job.Plan) string {
	return job.Expand(image, func(name string) string {
		for _, variable := range plan.Variables {
			if variable.Key == name && (name == "CI_RUNNER_VERSION" || name == "CI_RUNNER_REVISION") {
				return variable.Value
			}
		}
		return ""
	})
}

// startMark tells the helper that a container starts, with no call to the API and no help from the image:
// the kubelet makes a subPath's folder once it has pulled the image, just before it creates the container.
func startMark(name string) corev1.VolumeMount {
	return corev1.VolumeMount{Name: StartedVolume, MountPath: "/.berth-mark", SubPath: name, ReadOnly: true}
}

func (t *Template) addServices(spec *corev1.PodSpec, plan *job.Plan, secretName string) error {
	var hostnames []string
	keys := valueKeys(plan)
	for position, service := range plan.Services {
		name := "svc-" + strconv.Itoa(position)
		for _, alias := range slices.Backward(service.Aliases) {
			if problems := validation.IsDNS1123Subdomain(alias); len(problems) > 0 {
				return job.Failf(gitlab.ConfigurationError, "the service alias %q is not a valid host name: %s", alias, problems[0])
			}
			taken := alias == InitName || strings.HasPrefix(alias, "svc-") ||
				slices.ContainsFunc(spec.Containers, func(other corev1.Container) bool { return other.Name == alias })
			if !taken && len(validation.IsDNS1123Label(alias)) == 0 {
				name = alias
			}
		}
		for _, hostname := range slices.Concat(service.Hostnames, service.Aliases) {
			if len(validation.IsDNS1123Subdomain(hostname)) == 0 && !slices.Contains(hostnames, hostname) {
				hostnames = append(hostnames, hostname)
			}
		}

		container, err := t.jobContainer(name, service, t.serviceResources)
		if err != nil {
			return err
		}
		container.Command, container.Args = service.Entrypoint, service.Command
		if len(container.Command) == 1 && container.Command[0] == "" { // `entrypoint: [""]` clears the image's
			container.Command, container.Args = service.Command, nil
		}
		container.VolumeMounts = append(container.VolumeMounts, startMark(job.ServiceMark(position)))
		for _, variable := range service.Variables {
			container.Env = append(container.Env, corev1.EnvVar{Name: variable.Key, ValueFrom: &corev1.EnvVarSource{
				SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: secretName}, Key: keys[variable.Value]},
			}})
		}
		spec.Containers = append(spec.Containers, container)
	}
	if len(hostnames) > 0 {
		spec.HostAliases = []corev1.HostAlias{{IP: "127.0.0.1", Hostnames: hostnames}}
	}
	return nil
}

func (t *Template) container(name, image, pullPolicy string, resources corev1.ResourceRequirements) corev1.Container {
	return corev1.Container{
		Name: name, Image: image, ImagePullPolicy: pullPolicies[pullPolicy], Resources: resources,
		VolumeMounts: []corev1.VolumeMount{{Name: RepoVolume, MountPath: t.site.BuildsDir}},
		// A failed container's last lines then arrive with the watch.
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

// jobContainer is a container whose image the job chose.
func (t *Template) jobContainer(name string, wanted job.Container, resources corev1.ResourceRequirements) (corev1.Container, error) {
	container := t.container(name, wanted.Image, wanted.PullPolicy, resources)
	var security corev1.SecurityContext
	if t.settings.Privileged {
		security.Privileged = new(true)
	}
	if wanted.User != "" {
		user, group, hasGroup := strings.Cut(wanted.User, ":")
		uid, userErr := strconv.ParseInt(user, 10, 32)
		gid, groupErr := strconv.ParseInt(cmp.Or(group, user), 10, 32)
		if userErr != nil || groupErr != nil || uid <= 0 || gid <= 0 {
			return container, job.Failf(gitlab.ConfigurationError, "kubernetes:user is %q for %s: expected uid or uid:gid, and not root's", wanted.User, wanted.Image)
		}
		if security.RunAsUser = &uid; hasGroup {
			security.RunAsGroup = &gid
		}
	}
	if security != (corev1.SecurityContext{}) {
		container.SecurityContext = &security
	}
	return container, nil
}

// quantities are one resource's request and limit, as the config writes them.
type quantities struct{ request, limit string }

// requirements parses a container's settings, whose keys begin with prefix.
func requirements(prefix string, cpu, memory, storage quantities) (corev1.ResourceRequirements, error) {
	var (
		parsed corev1.ResourceRequirements
		errs   []error
	)
	add := func(list *corev1.ResourceList, name corev1.ResourceName, key, text string) {
		if text == "" {
			return
		}
		quantity, err := resource.ParseQuantity(text)
		if err != nil {
			errs = append(errs, fmt.Errorf("runners.kubernetes.%s: %q is not a quantity such as 500m or 2Gi", key, text))
		}
		if *list == nil {
			*list = corev1.ResourceList{}
		}
		(*list)[name] = quantity
	}
	for name, given := range map[corev1.ResourceName]quantities{
		corev1.ResourceCPU: cpu, corev1.ResourceMemory: memory, corev1.ResourceEphemeralStorage: storage,
	} {
		key := prefix + strings.ReplaceAll(string(name), "-", "_")
		add(&parsed.Requests, name, key+"_request", given.request)
		add(&parsed.Limits, name, key+"_limit", given.limit)
		if limit, limited := parsed.Limits[name]; limited && limit.Cmp(parsed.Requests[name]) < 0 {
			errs = append(errs, fmt.Errorf("runners.kubernetes.%s_request: %s is above %s_limit, so no pod could be created", key, given.request, key))
		}
	}
	return parsed, errors.Join(errs...)
}

func (t *Template) parseResources() error {
	s := t.settings
	var errs [3]error
	t.buildResources, errs[0] = requirements("", quantities{s.CPURequest, s.CPULimit},
		quantities{s.MemoryRequest, s.MemoryLimit}, quantities{s.EphemeralStorageRequest, s.EphemeralStorageLimit})
	t.helperResources, errs[1] = requirements("helper_", quantities{s.HelperCPURequest, s.HelperCPULimit},
		quantities{s.HelperMemoryRequest, s.HelperMemoryLimit}, quantities{s.HelperEphemeralStorageRequest, s.HelperEphemeralStorageLimit})
	t.serviceResources, errs[2] = requirements("service_", quantities{s.ServiceCPURequest, s.ServiceCPULimit},
		quantities{s.ServiceMemoryRequest, s.ServiceMemoryLimit}, quantities{s.ServiceEphemeralStorageRequest, s.ServiceEphemeralStorageLimit})
	return errors.Join(errs[:]...)
}
