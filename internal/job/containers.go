package job

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
)

// ImagePolicy is what a runner provides and allows in the way of images. An empty list allows everything.
type ImagePolicy struct {
	Default             string
	Services            []config.Service
	PullPolicies        []string
	AllowedImages       []string
	AllowedServices     []string
	AllowedPullPolicies []string
}

// Container is the job's image, or a service.
type Container struct {
	Image string
	// PullPolicy is "always", "if-not-present", "never", or empty for the platform's default.
	PullPolicy string
	// User is "uid" or "uid:gid", or empty for the image's own.
	User string

	// RunsEntrypoint makes the job's image start with its entrypoint, which gets the shell as arguments. Services always do.
	RunsEntrypoint bool
	// Entrypoint replaces the image's, and Variables are its environment.
	Entrypoint []string
	Variables  []Variable

	// The rest is for services.
	Command []string
	// Aliases were asked for. Hostnames are derived from the image's name.
	Aliases, Hostnames []string
	// HealthPort is a TCP port to wait for, or 0.
	HealthPort int
}

func (in *Input) imageName() string {
	if in.shared() {
		return in.Payload.Image.Name
	}
	return cmp.Or(in.Payload.Image.Name, in.Site.Images.Default)
}

func (in *Input) addContainers(plan *Plan, vars *scope) (err error) {
	policy := in.Site.Images
	if policy == nil {
		if len(in.Payload.Services) > 0 {
			vars.warnf("The job's services are not started: this runner runs jobs on its host, not in containers")
		}
		return nil
	}

	image := in.Payload.Image
	image.Name = cmp.Or(vars.expand(image.Name), vars.expand(policy.Default))
	switch {
	case image.Name == "":
		return Failf(gitlab.ConfigurationError, "the job names no image, and the runner has no default `image`")
	// The default is exempt only as written: a job could steer the variables in it.
	case in.Payload.Image.Name != "" && image.Name != policy.Default && !allowed(policy.AllowedImages, image.Name):
		return refusal("image", image.Name, "allowed_images", policy.AllowedImages)
	}
	if plan.Build, err = policy.container(image, vars); err != nil {
		return err
	}
	if in.flag(vars, "FF_KUBERNETES_HONOR_ENTRYPOINT", false) && !slices.Equal(image.Entrypoint, []string{""}) {
		plan.Build.RunsEntrypoint, plan.Build.Entrypoint = true, image.Entrypoint
		plan.Build.Variables = sortedVariables(publicValues(plan.Variables))
	}

	var services []gitlab.Image
	for _, service := range policy.Services {
		services = append(services, gitlab.Image{
			Name: service.Name, Alias: service.Alias, Entrypoint: service.Entrypoint, Command: service.Command,
			Variables: assignments(service.Environment),
		})
	}
	for position, service := range append(services, in.Payload.Services...) {
		service.Name = vars.expand(service.Name)
		configured := position < len(policy.Services) ||
			slices.ContainsFunc(policy.Services, func(other config.Service) bool { return other.Name == service.Name })
		if !configured && !allowed(policy.AllowedServices, service.Name) {
			return refusal("service", service.Name, "allowed_services", policy.AllowedServices)
		}
		if err := policy.addService(plan, service, vars); err != nil {
			return err
		}
	}
	plan.DockerConfig = dockerConfig(in.Payload.Credentials, vars)
	return nil
}

func allowed(patterns []string, image string) bool {
	return len(patterns) == 0 || slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := doublestar.Match(pattern, image) // a bad pattern allows nothing
		return matches
	})
}

func refusal(kind, name, key string, list []string) *Failure {
	return Failf(gitlab.ConfigurationError, "the %s %q is not in this runner's %s (%s)", kind, name, key, strings.Join(list, ", "))
}

func (p *ImagePolicy) container(image gitlab.Image, vars *scope) (Container, error) {
	container := Container{Image: image.Name, User: vars.expand(string(image.ExecutorOpts.Kubernetes.User))}
	wanted, permitted, key := image.PullPolicy, p.AllowedPullPolicies, "allowed_pull_policies"
	if len(wanted) == 0 {
		wanted = p.PullPolicies
	}
	if len(permitted) == 0 {
		permitted, key = p.PullPolicies, "pull_policy"
	}
	for _, policy := range wanted {
		if len(permitted) == 0 || slices.Contains(permitted, policy) {
			container.PullPolicy = policy
			return container, nil
		}
	}
	if len(wanted) > 0 {
		return Container{}, refusal("pull policy", strings.Join(wanted, ", "), key, permitted)
	}
	if len(permitted) > 0 { // the platform's default might be one that is not allowed
		container.PullPolicy = permitted[0]
	}
	return container, nil
}

func (p *ImagePolicy) addService(plan *Plan, image gitlab.Image, vars *scope) error {
	if image.Name == "" {
		return Failf(gitlab.ConfigurationError, "a service's image name is empty")
	}
	service, err := p.container(image, vars)
	if err != nil {
		return err
	}
	service.Entrypoint, service.Command = image.Entrypoint, image.Command
	service.Aliases = strings.Fields(strings.ReplaceAll(vars.expand(image.Alias), ",", " "))
	service.Hostnames = hostnames(image.Name)

	// A service gets the job's public variables, and its own.
	values := publicValues(plan.Variables)
	for _, variable := range image.Variables {
		if !variable.Raw {
			variable.Value = vars.expand(variable.Value)
		}
		values[variable.Key] = variable.Value
		if variable.Masked {
			plan.Record.Masks = append(plan.Record.Masks, variable.Value)
		}
		if variable.Key == "HEALTHCHECK_TCP_PORT" {
			port, err := strconv.ParseUint(variable.Value, 10, 16)
			if err != nil {
				return Failf(gitlab.ConfigurationError, "HEALTHCHECK_TCP_PORT=%q of service %s is not a port", variable.Value, image.Name)
			}
			service.HealthPort = int(port)
		}
	}
	service.Variables = sortedVariables(values)
	plan.Services = append(plan.Services, service)
	return nil
}

func publicValues(variables []Variable) map[string]string {
	values := map[string]string{}
	for _, variable := range variables {
		if variable.Public && !variable.File {
			values[variable.Key] = variable.Value
		}
	}
	return values
}

func sortedVariables(values map[string]string) []Variable {
	var variables []Variable
	for _, key := range slices.Sorted(maps.Keys(values)) {
		variables = append(variables, Variable{Key: key, Value: values[key]})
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

// dockerConfig merges the logins of DOCKER_AUTH_CONFIG over those of the payload.
func dockerConfig(credentials []gitlab.Credential, vars *scope) []byte {
	type login struct {
		Auth     string `json:"auth,omitempty"`
		Username string `json:"username,omitempty"`
		Password string `json:"password,omitempty"`
	}
	file := struct {
		Auths map[string]login `json:"auths"`
	}{map[string]login{}}
	for _, credential := range credentials {
		if credential.Type == "registry" {
			file.Auths[credential.URL] = login{Auth: base64.StdEncoding.EncodeToString([]byte(credential.Username + ":" + credential.Password))}
		}
	}
	if text := vars.value(vars.find("DOCKER_AUTH_CONFIG")); text != "" && json.Unmarshal([]byte(text), &file) != nil {
		vars.warnf("Ignoring DOCKER_AUTH_CONFIG: it is not a Docker config in JSON")
	}
	if len(file.Auths) == 0 {
		return nil
	}
	encoded, _ := json.Marshal(file)
	return encoded
}
