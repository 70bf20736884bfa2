package jobpod

import (
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-ci/berth/internal/job"
)

// validateWithTrialPod builds a pod for no job in particular, so that a volume or patch that would fail every job fails the config instead.
func (t *Template) validateWithTrialPod() error {
	var services []job.Container
	for _, service := range t.settings.Services {
		aliases := strings.Fields(strings.ReplaceAll(service.Alias, ",", " "))
		aliases = slices.DeleteFunc(aliases, func(alias string) bool { return len(validation.IsDNS1123Label(alias)) > 0 })
		services = append(services, job.Container{Image: service.Name, Aliases: aliases})
	}
	dropped, err := t.buildTrialPod(services)
	if err != nil {
		// A patch may address services by their position, on a runner whose jobs all have some.
		const enough = 8
		var again error
		services = append(services, slices.Repeat([]job.Container{{Image: "service"}}, enough)...)
		dropped, again = t.buildTrialPod(services)
		if again != nil {
			return errors.New(err.Error()) // it is the config's, and so must not pass for a job.Failure
		}
		t.warnings = append(t.warnings, err.Error()+"; jobs with too few services will fail")
	}
	for _, line := range dropped {
		t.warnf("pod_spec", "%s", line)
	}
	return nil
}

// buildTrialPod builds and patches a pod with those services, and records the sidecars that the patches add.
func (t *Template) buildTrialPod(services []job.Container) (dropped []string, err error) {
	plan := &job.Plan{Build: job.Container{Image: "image"}, Services: services}
	overrides, err := t.applyOverrides(plan)
	if err != nil {
		return nil, err
	}
	secrets, err := layOutSecrets(plan, 0)
	if err != nil {
		return nil, err
	}
	b := &builder{
		Template:  t,
		secrets:   secrets,
		plan:      plan,
		id:        Identity{Name: "trial"},
		overrides: overrides,
		variable: func(name string) string {
			if name == "CI_BUILDS_DIR" {
				return t.executorInfo.BuildsDir
			}
			return strings.ToLower(strings.ReplaceAll(name, "_", "")) // fits any name or path, and differs from the other variables
		},
	}
	spec, err := b.spec(sampleTime)
	if err != nil {
		return nil, err
	}
	patched, dropped, err := t.patched(spec)
	if err != nil {
		return nil, err
	}
	for _, container := range slices.Concat(patched.InitContainers, patched.Containers) {
		if findContainer(spec.Containers, container.Name) == nil {
			t.sidecars = append(t.sidecars, container.Name)
		}
	}
	return dropped, nil
}
