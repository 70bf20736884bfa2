package jobpod

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/job"
)

const (
	patchFlag = "FF_USE_ADVANCED_POD_SPEC_CONFIGURATION"
	// upstreamInitName is gitlab-runner's first init container, which Berth has no need of.
	upstreamInitName = "init-permissions"
)

// patch is an entry of pod_spec.
type patch struct {
	// title is its name in quotes, or its position.
	title string
	kind  string
	body  []byte
}

func (p patch) errorf(format string, args ...any) error {
	return fmt.Errorf("%spod_spec: patch %s %w", settingsPrefix, p.title, fmt.Errorf(format, args...))
}

func (t *Template) parsePatches(runner *config.Runner) error {
	if len(t.settings.PodSpec) > 0 && patchesAreOff(runner) {
		t.warnf("pod_spec", "no patch applies, since the runner sets %s to false", patchFlag)
		return nil
	}
	for position, settings := range t.settings.PodSpec {
		p := patch{title: strconv.Itoa(position + 1), kind: settings.PatchType}
		if settings.Name != "" {
			p.title = strconv.Quote(settings.Name)
		}
		var err error
		if p.body, err = yaml.YAMLToJSON([]byte(settings.Patch)); err != nil {
			return p.errorf("is not YAML or JSON: %w", err)
		}
		switch {
		case string(p.body) == "null": // loading has warned of it
			continue
		case p.kind == "json" && p.body[0] != '[':
			return p.errorf(`must be a list of operations, since its patch_type is "json"`)
		case p.kind != "json" && p.body[0] != '{':
			return p.errorf(`must hold fields of a pod's spec, or else have the patch_type "json"`)
		}
		t.patches = append(t.patches, p)
	}
	return nil
}

// patchesAreOff reports whether the config turns pod_spec off. Unless it does, gitlab-runner lets any job turn the flag on,
// so a patch gives jobs nothing that they could not already have, and here they cannot turn it off.
func patchesAreOff(runner *config.Runner) bool {
	if on, set := runner.FeatureFlags[patchFlag]; set {
		return !on
	}
	for _, entry := range slices.Backward(runner.Environment) {
		if value, found := strings.CutPrefix(entry, patchFlag+"="); found {
			on, err := strconv.ParseBool(value)
			return err == nil && !on
		}
	}
	return false
}

func (p patch) apply(document []byte) ([]byte, error) {
	switch p.kind {
	case "json":
		operations, err := jsonpatch.DecodePatch(p.body)
		if err != nil {
			return nil, err
		}
		return operations.Apply(document)
	case "merge":
		return jsonpatch.MergePatch(document, p.body)
	default:
		return strategicpatch.StrategicMergePatch(document, p.body, corev1.PodSpec{})
	}
}

// patched returns the spec with every patch applied, and a line for each part of them that was dropped.
func (t *Template) patched(original *corev1.PodSpec) (spec *corev1.PodSpec, dropped []string, err error) {
	if len(t.patches) == 0 {
		return original, nil, nil
	}
	document, spec, err := withUpstreamFields(original)
	if err != nil {
		return nil, nil, err
	}
	var broken error
	var causes []string
	for _, p := range t.patches {
		before := spec
		if document, err = p.apply(document); err != nil {
			return nil, nil, p.errorf("does not apply: %w", err)
		}
		spec = &corev1.PodSpec{}
		if err := json.Unmarshal(document, spec); err != nil {
			return nil, nil, p.errorf("does not leave a pod's spec: %w", err)
		}
		for _, cause := range droppedParts(document, before, spec) {
			if !slices.Contains(causes, cause) { // else an earlier patch caused it
				causes = append(causes, cause)
				dropped = append(dropped, "patch "+p.title+" "+cause)
			}
		}
		// A later patch may mend what this one breaks.
		if err := t.checkAgentRequirements(original, spec); err == nil {
			broken = nil
		} else if broken == nil {
			broken = p.errorf("%w", err)
		}
	}
	spec.InitContainers = slices.DeleteFunc(spec.InitContainers, func(c corev1.Container) bool { return c.Name == upstreamInitName || c.Image == "" })
	spec.Containers = slices.DeleteFunc(spec.Containers, func(c corev1.Container) bool { return c.Image == "" })
	// A strategic patch puts the containers that it adds first.
	rank := func(c corev1.Container) int { return slices.Index([]string{HelperName, BuildName}, c.Name) }
	slices.SortStableFunc(spec.Containers, func(a, b corev1.Container) int { return cmp.Compare(rank(b), rank(a)) })
	return spec, dropped, broken
}

// withUpstreamFields adds what patches that were written for gitlab-runner expect to find:
// its init container, and a list of variables in the build container.
func withUpstreamFields(original *corev1.PodSpec) ([]byte, *corev1.PodSpec, error) {
	spec := original.DeepCopy()
	placeholder := *findContainer(spec.Containers, HelperName)
	placeholder.Name = upstreamInitName
	placeholder.Env = []corev1.EnvVar{{Name: "UNUSED"}}
	spec.InitContainers = []corev1.Container{placeholder}
	document, err := json.Marshal(spec)
	if err == nil && len(spec.Containers[0].Env) == 0 {
		document, err = patch{kind: "json", body: []byte(`[{"op": "add", "path": "/containers/0/env", "value": []}]`)}.apply(document)
	}
	return document, spec, err
}

// droppedParts describes each part of a patched document that will not reach the pod.
func droppedParts(document []byte, before, after *corev1.PodSpec) []string {
	var causes []string
	if placeholder := findContainer(after.InitContainers, upstreamInitName); placeholder != nil && !sameSpec(placeholder, findContainer(before.InitContainers, upstreamInitName)) {
		causes = append(causes, "changes gitlab-runner's "+upstreamInitName+" container, which Berth's pods do not have; that part is dropped")
	}
	for _, container := range slices.Concat(after.InitContainers, after.Containers) {
		if container.Image == "" && container.Name != upstreamInitName {
			causes = append(causes, fmt.Sprintf("gives the container %q no image; that part is dropped, unless a job has a service of that name", container.Name))
		}
	}
	strict := json.NewDecoder(bytes.NewReader(document))
	strict.DisallowUnknownFields()
	if err := strict.Decode(&corev1.PodSpec{}); err != nil {
		causes = append(causes, "has an "+strings.TrimPrefix(err.Error(), "json: ")+", which is dropped")
	}
	return causes
}

// checkAgentRequirements fails if a patched spec would keep the agent from running the job, or from running it only once.
func (t *Template) checkAgentRequirements(original, patched *corev1.PodSpec) error {
	if patched.RestartPolicy != corev1.RestartPolicyNever {
		return errors.New("changes restartPolicy, but a job must run only once")
	}
	for _, volume := range original.Volumes {
		if slices.Contains(agentVolumes, volume.Name) && !slices.ContainsFunc(patched.Volumes, func(other corev1.Volume) bool {
			// A size limit or a medium does no harm.
			return sameSpec(other, volume) || other.Name == volume.Name && other.EmptyDir != nil && volume.EmptyDir != nil
		}) {
			return fmt.Errorf("changes or removes the volume %q, which the agent needs", volume.Name)
		}
	}
	for _, container := range original.Containers {
		if err := checkContainer(&container, findContainer(patched.Containers, container.Name)); err != nil {
			return err
		}
	}
	build := mountAt(findContainer(patched.Containers, BuildName), t.executorInfo.BuildsDir)
	helper := mountAt(findContainer(patched.Containers, HelperName), t.executorInfo.BuildsDir)
	if build.Name == "" || build.Name != helper.Name || build.SubPath != helper.SubPath {
		return fmt.Errorf("must leave the build and helper containers one volume at %s, or the script would not see the checkout", t.executorInfo.BuildsDir)
	}
	return nil
}

// checkContainer is checkAgentRequirements for one container.
func checkContainer(original, patched *corev1.Container) error {
	name := original.Name
	if patched == nil || patched.Image == "" {
		return fmt.Errorf(`removes the container %q or its image; a patch of the type "merge" replaces a whole list, and "strategic" does not`, name)
	}
	for _, mount := range original.VolumeMounts {
		if slices.Contains(agentVolumes, mount.Name) && !sameSpec(mount, mountAt(patched, mount.MountPath)) {
			return fmt.Errorf("changes or removes the mount at %s in the container %q, which the agent needs", mount.MountPath, name)
		}
	}
	switch {
	case name != BuildName && name != HelperName:
	case !slices.Equal(original.Command, patched.Command) || !slices.Equal(original.Args, patched.Args):
		return fmt.Errorf("changes the command of the container %q, which starts the agent", name)
	case patched.RestartPolicy != nil && *patched.RestartPolicy != corev1.ContainerRestartPolicyNever || len(patched.RestartPolicyRules) > 0:
		return fmt.Errorf("lets the container %q restart, but a job must run only once", name)
	case name == HelperName && cmp.Or(patched.TerminationMessagePath, job.OutcomeFile) != job.OutcomeFile:
		return errors.New("changes the helper's terminationMessagePath, where the agent leaves the job's outcome")
	}
	return nil
}

// mountAt returns the container's mount at dir, or the zero value.
func mountAt(container *corev1.Container, dir string) corev1.VolumeMount {
	for _, mount := range container.VolumeMounts {
		if path.Join("/", mount.MountPath) == dir {
			return mount
		}
	}
	return corev1.VolumeMount{}
}
