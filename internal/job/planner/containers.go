package planner

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// ImagePolicy is what a runner provides and allows in the way of images. An empty list allows everything.
type ImagePolicy struct {
	Default             string
	Services            []config.Service
	PullPolicies        []string
	AllowedImages       []string
	AllowedServices     []string
	AllowedPullPolicies []string
	// Docker applies the jobs' `docker:` options rather than their `kubernetes:` ones, and runs every image's entrypoint.
	Docker bool
}

// imageName returns the value of CI_JOB_IMAGE, before it is expanded.
func (in *Input) imageName() string {
	if in.onHost() {
		return in.Payload.Image.Name
	}
	return cmp.Or(in.Payload.Image.Name, in.ExecutorInfo.Images.Default)
}

// addContainers adds the build container, the services and the registry logins to the plan.
func (in *Input) addContainers(plan *job.Plan, vars *scope) error {
	if in.onHost() {
		if len(in.Payload.Services) > 0 && !in.ExecutorInfo.HasDriver {
			vars.warnf("The job's services are not started: this runner runs jobs on its host, not in containers")
		}
		return nil
	}

	if err := in.addBuildContainer(plan, vars); err != nil {
		return err
	}
	budget := containerBudget(maxContainers)
	if err := budget.subtract(plan.Build); err != nil {
		return err
	}
	if err := in.addServices(plan, vars, &budget); err != nil {
		return err
	}

	notForRegistry := func(credential gitlab.Credential) bool { return credential.Type != "registry" }
	plan.Logins = job.Logins{
		Config:      vars.final("DOCKER_AUTH_CONFIG"),
		Credentials: slices.DeleteFunc(slices.Clone(in.Payload.Credentials), notForRegistry),
	}
	if loginsSize(plan.Logins) > maxLogins {
		return tooLarge("DOCKER_AUTH_CONFIG and the job's other registry credentials", maxLogins)
	}
	plan.OwnNetwork = in.featureFlag(vars, "FF_NETWORK_PER_BUILD", false)
	plan.Record.DebugServices = len(plan.Services) > 0 && vars.boolean("CI_DEBUG_SERVICES", false)
	return nil
}

// addBuildContainer adds the job's image, or else the runner's default.
func (in *Input) addBuildContainer(plan *job.Plan, vars *scope) (err error) {
	policy := in.ExecutorInfo.Images
	image := in.Payload.Image
	image.Name = cmp.Or(vars.expand(image.Name), vars.expand(policy.Default))
	switch {
	case image.Name == "":
		return job.Failf(gitlab.ConfigurationError, "the job names no image, and the runner has no default `image`")
	case len(image.Name) > maxName:
		return tooLarge("the image's name", maxName)
	// The default is exempt only as written: a job could steer the variables in it.
	case in.Payload.Image.Name != "" && image.Name != policy.Default && !config.AllowsImage(policy.AllowedImages, image.Name):
		return notAllowed("image", image.Name, "allowed_images", policy.AllowedImages)
	}
	if plan.Build, err = policy.container(image, vars); err != nil {
		return err
	}
	if in.runsEntrypoint(image, vars) {
		plan.Build.RunsEntrypoint = true
		plan.Build.Entrypoint = image.Entrypoint
		plan.Build.Variables = containerVariables(publicValues(plan.Variables))
	}
	return nil
}

// runsEntrypoint reports whether the build container starts with the image's entrypoint.
func (in *Input) runsEntrypoint(image gitlab.Image, vars *scope) bool {
	if in.ExecutorInfo.Images.Docker {
		return true
	}
	honored := in.featureFlag(vars, "FF_KUBERNETES_HONOR_ENTRYPOINT", false)
	cleared := slices.Equal(image.Entrypoint, []string{""})
	return honored && !cleared
}

// addServices adds the config's services, and then the job's.
func (in *Input) addServices(plan *job.Plan, vars *scope, budget *containerBudget) error {
	policy := in.ExecutorInfo.Images
	var services []gitlab.Image
	for _, service := range policy.Services {
		services = append(services, gitlab.Image{
			Name:       service.Name,
			Alias:      service.Alias,
			Entrypoint: service.Entrypoint,
			Command:    service.Command,
			Variables:  parseAssignments(service.Environment),
		})
	}
	services = append(services, in.Payload.Services...)

	for position, service := range services {
		service.Name = vars.expand(service.Name)
		if len(service.Name) > maxName {
			return tooLarge("a service's image name", maxName)
		}
		configured := position < len(policy.Services) ||
			slices.ContainsFunc(policy.Services, func(other config.Service) bool { return other.Name == service.Name })
		if !configured && !config.AllowsImage(policy.AllowedServices, service.Name) {
			return notAllowed("service", service.Name, "allowed_services", policy.AllowedServices)
		}
		if err := policy.addService(plan, service, vars); err != nil {
			return err
		}
		if err := budget.subtract(plan.Services[position]); err != nil {
			return err
		}
	}
	return nil
}

// notAllowed returns the failure for something that the config's list under that key lacks.
func notAllowed(kind, name, key string, list []string) *job.Failure {
	return job.Failf(gitlab.ConfigurationError, "the %s %q is not in this runner's %s (%s)", kind, name, key, strings.Join(list, ", "))
}

// container returns the settings that the build container and the services have in common.
func (p *ImagePolicy) container(image gitlab.Image, vars *scope) (job.Container, error) {
	if option := image.ExecutorOpts.Unknown; option != "" {
		return job.Container{}, job.Failf(gitlab.Unsupported, "the image %q has the option %q, which this runner does not know", image.Name, option)
	}
	container := job.Container{Image: image.Name, User: vars.expand(string(image.ExecutorOpts.Kubernetes.User))}
	if p.Docker {
		options := image.ExecutorOpts.Docker
		container.User = vars.expand(string(options.User))
		container.Platform = vars.expand(options.Platform)
	}
	if len(container.User)+len(container.Platform) > maxName {
		return job.Container{}, tooLarge("an image's user and platform", maxName)
	}
	var err error
	container.PullPolicies, err = p.pullPolicies(image.PullPolicy)
	return container, err
}

// pullPolicies returns those of the job's pull policies that the runner allows. A job that names none gets the runner's.
func (p *ImagePolicy) pullPolicies(wanted []string) ([]string, error) {
	if len(wanted) == 0 {
		wanted = p.PullPolicies
	}
	permitted := p.AllowedPullPolicies
	setting := "allowed_pull_policies"
	if len(permitted) == 0 {
		permitted = p.PullPolicies
		setting = "pull_policy"
	}
	isForbidden := func(policy string) bool { return len(permitted) > 0 && !slices.Contains(permitted, policy) }
	policies := slices.DeleteFunc(slices.Clone(wanted), isForbidden)
	switch {
	case len(policies) > 0:
	case len(wanted) > 0:
		return nil, notAllowed("pull policy", strings.Join(wanted, ", "), setting, permitted)
	case len(permitted) > 0: // the executor's default might be one that is not allowed
		policies = permitted[:1]
	}
	return policies, nil
}

// addService adds one service to the plan.
func (p *ImagePolicy) addService(plan *job.Plan, image gitlab.Image, vars *scope) error {
	if image.Name == "" {
		return job.Failf(gitlab.ConfigurationError, "a service's image name is empty")
	}
	service, err := p.container(image, vars)
	if err != nil {
		return err
	}
	service.Entrypoint = image.Entrypoint
	service.Command = image.Command
	aliases := vars.expand(image.Alias)
	if len(aliases) > maxName {
		return tooLarge("a service's aliases", maxName)
	}
	service.Aliases = splitAliases(aliases)
	service.Hostnames = hostnames(image.Name)

	// A service gets the job's public variables, and its own.
	values := publicValues(plan.Variables)
	for _, variable := range image.Variables {
		if !variable.Raw {
			variable.Value = vars.expand(variable.Value)
		}
		values[variable.Key] = variable.Value
		vars.warnIfOversized(variable.Key, variable.Value)
		if variable.Masked {
			plan.Record.Masks = append(plan.Record.Masks, variable.Value)
		}
		if variable.Key == job.HealthPortVariable {
			port, err := strconv.ParseUint(variable.Value, 10, 16)
			if err != nil {
				return job.Failf(gitlab.ConfigurationError, "HEALTHCHECK_TCP_PORT=%q of service %s is not a port", variable.Value, image.Name)
			}
			service.HealthPort = int(port)
		}
	}
	service.Variables = containerVariables(values)
	plan.Services = append(plan.Services, service)
	return nil
}

// splitAliases splits a service's alias at commas and spaces.
func splitAliases(alias string) []string { return strings.Fields(strings.ReplaceAll(alias, ",", " ")) }

// publicValues returns the public variables, apart from file variables.
func publicValues(variables []job.Variable) map[string]string {
	values := map[string]string{}
	for _, variable := range variables {
		if variable.Public && !variable.File {
			values[variable.Key] = variable.Value
		}
	}
	return values
}

// containerVariables sorts the values, and leaves out any that would keep a container from starting.
func containerVariables(values map[string]string) []job.Variable {
	var variables []job.Variable
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if job.FitsEnvironment(key, values[key]) {
			variables = append(variables, job.Variable{Key: key, Value: values[key]})
		}
	}
	return variables
}

// hostnames turns "reg.io:5000/a/b:1" into "reg.io__a__b" and "reg.io-a-b".
func hostnames(image string) []string {
	image, _, _ = strings.Cut(image, "@")
	parts := strings.Split(image, "/")
	for i := range parts {
		parts[i], _, _ = strings.Cut(parts[i], ":")
	}
	return slices.Compact([]string{strings.Join(parts, "__"), strings.Join(parts, "-")})
}
