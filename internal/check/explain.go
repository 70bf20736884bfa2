package check

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// SampleJob is the made-up job that Explain shows the pod of.
type SampleJob struct {
	// Name picks the runner entry. It may be empty if only one has pods.
	Name string
	// Cell picks one of its cells. Empty is the first.
	Cell string
	// Image is empty for a job that names none.
	Image     string
	Services  []string
	Variables []gitlab.Variable
}

// ErrJobWouldFail is returned by Explain after it has written why.
var ErrJobWouldFail = errors.New("the job would fail")

// Explain writes the job's pod as YAML, after comments on what the job would meet, or else a pool's week or a host's login. It calls nothing.
func (r *Report) Explain(out io.Writer, sample SampleJob) error {
	if err := r.errorIfInvalid(); err != nil {
		return err
	}
	e, err := r.pick(sample.Name, sample.Cell)
	if err != nil {
		return err
	}
	if e.runner.HasMachines() {
		return e.explainPool(out, time.Now())
	}
	if e.runner.OverSSH() {
		return e.explainHost(out)
	}
	plan, objects, err := e.planSample(sample)
	var failures []string
	if failure, ok := errors.AsType[*job.Failure](err); ok {
		failures = append(failures, failure.Error())
	} else if err != nil {
		return errors.New(e.Redactor().Replace(err.Error()))
	}

	var pod []byte
	if objects.Pod != nil {
		failures = append(failures, requestsAboveLimits(objects.Pod)...)
		if pod, err = podYAML(objects.Pod, e.Redactor()); err != nil {
			return err
		}
	}
	comments := e.comments(plan, objects)
	for _, failure := range failures {
		comments = append(comments, "The job would fail: "+failure)
	}
	var text strings.Builder
	for _, comment := range comments {
		fmt.Fprintf(&text, "# %s\n", oneLine(e.Redactor().Replace(comment)))
	}
	if _, err := fmt.Fprintf(out, "%s%s", &text, pod); err != nil {
		return err
	}
	if len(failures) > 0 {
		return fmt.Errorf("%w: %s", ErrJobWouldFail, e.Redactor().Replace(failures[0]))
	}
	return nil
}

func (r *Report) errorIfInvalid() error {
	failures := slices.DeleteFunc(r.Findings(), func(f config.Finding) bool { return f.Severity != config.SeverityError })
	if len(failures) > 0 {
		return &config.InvalidError{Findings: failures}
	}
	return nil
}

// pick returns the one entry or cell that --name and --cell select.
func (r *Report) pick(name, cell string) (entry, error) {
	all := slices.DeleteFunc(r.entries(), func(e entry) bool {
		if cell == "" {
			return !e.isFirst()
		}
		return e.runner.Cell.Name != cell
	})
	if len(all) == 0 && cell != "" {
		return entry{}, fmt.Errorf("%s: no cell is named %q; a numbered one is named as in vms-1", r.Path, cell)
	}
	named := slices.DeleteFunc(slices.Clone(all), func(e entry) bool { return name != "" && e.runner.Name != name })
	explainable := slices.DeleteFunc(slices.Clone(named), func(e entry) bool {
		return !e.runner.InCluster() && e.runner.Executor != "" && !e.runner.HasMachines()
	})
	if len(explainable) == 0 {
		explainable = slices.DeleteFunc(slices.Clone(named), func(e entry) bool { return !e.runner.OverSSH() })
	}
	switch {
	case len(explainable) == 1:
		return explainable[0], nil
	case len(explainable) > 1 && name == "":
		return entry{}, fmt.Errorf("%s: several entries have pods or machines; pick one with --name: %s", r.Path, namesOf(explainable))
	case len(explainable) > 1:
		return entry{}, fmt.Errorf("%s: several entries are named %q; give each a name of its own", r.Path, name)
	case len(named) == 0 && name != "":
		return entry{}, fmt.Errorf("%s: no entry is named %q; the names are: %s", r.Path, name, namesOf(all))
	case name != "":
		return entry{}, fmt.Errorf("%s: %q has the %s executor, so its jobs have no pod", r.Path, name, named[0].runner.Executor)
	default:
		return entry{}, fmt.Errorf("%s: no entry has pods or machines, so there is nothing to show", r.Path)
	}
}

func namesOf(entries []entry) string {
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = fmt.Sprintf("%q", e.runner.Name)
	}
	return strings.Join(names, ", ")
}

// planSample builds the plan and the pod of the sample job. Its services are added as the runner's own,
// so allowed_services is applied here.
func (e entry) planSample(sample SampleJob) (*job.Plan, jobpod.Objects, error) {
	runner, own := *e.runner, e.runner.Kubernetes
	runner.Kubernetes.Services = slices.Clone(own.Services)
	for _, image := range sample.Services {
		allowed := config.AllowsImage(own.AllowedServices, image) ||
			slices.ContainsFunc(own.Services, func(service config.Service) bool { return service.Name == image })
		if !allowed {
			return nil, jobpod.Objects{}, job.Failf(gitlab.ConfigurationError,
				"the service %q is not in this runner's allowed_services (%s)", image, strings.Join(own.AllowedServices, ", "))
		}
		runner.Kubernetes.Services = append(runner.Kubernetes.Services, config.Service{Name: image})
	}
	return jobpod.Sample(&runner, e.agentImage(), sample.Image, sample.Variables)
}

func (e entry) comments(plan *job.Plan, objects jobpod.Objects) []string {
	var comments []string
	if cell := e.runner.Cell.Name; cell != "" {
		comments = append(comments, "In cell "+cell+". --cell picks another.")
	}
	if objects.Pod != nil {
		comments = append(comments, "The pod of a made-up job. Its Secret, which holds the job's variables, is not shown.")
		if e.Config.AgentImage == "" {
			comments = append(comments, "agent_image is not set, so an example stands in for it.")
		}
	}
	if !e.IsUsable(&e.runner.Kubernetes) {
		comments = append(comments, "Values that only Helm can fill in are left out.")
	}
	if objects.PerJobNamespace {
		comments = append(comments, "The namespace is created for this job, and deleted after it.")
	}
	if objects.DisruptionBudget {
		comments = append(comments, "The pod also gets a PodDisruptionBudget.")
	}
	if objects.Pod != nil && e.runner.Kubernetes.HasWarmPods() {
		comments = append(comments, e.explainWarmPod(plan, objects.Pod))
	}
	if objects.Pod != nil && e.runner.Kubernetes.Sizing.Enabled {
		comments = append(comments, "These are the requests of a job with no history. Sizing sets the build container's from the job's recent runs.")
	}
	if plan != nil {
		comments = append(comments, plan.Notes...)
		for _, warning := range plan.Warnings {
			comments = append(comments, "Warning: "+warning)
		}
	}
	return comments
}

// explainWarmPod says whether the job would take a warm pod. It takes the job to have the runner's registry logins.
func (e entry) explainWarmPod(plan *job.Plan, pod *corev1.Pod) string {
	template, err := jobpod.NewWarmTemplate(e.runner, e.agentImage())
	if err != nil {
		return "No warm pods are kept, since " + err.Error() + "."
	}
	if miss := template.Miss(plan, nil); miss != "" {
		return "The job would not take a warm pod, since " + miss.Describe() + "."
	}
	if jobpod.BuildImage(template.Pod(jobpod.Identity{}, jobpod.WarmOptions{})) != jobpod.BuildImage(pod) {
		return "The job would take a warm pod if one is ready, and the kubelet would start its image there."
	}
	return "The job would take a warm pod if one is ready, and its build container would be running already."
}

func podYAML(pod *corev1.Pod, redactor *strings.Replacer) ([]byte, error) {
	pod.APIVersion = "v1"
	pod.Kind = "Pod"
	encoded, err := json.Marshal(pod)
	if err != nil {
		return nil, err
	}
	var fields map[string]any
	if err := json.Unmarshal(encoded, &fields); err != nil {
		return nil, err
	}
	delete(fields, "status")
	return yaml.Marshal(masked(fields, redactor))
}

var urlPassword = regexp.MustCompile(`(://[^/:@\s]*:)[^/@\s]+@`)

// masked hides what a patch, a hook or an annotation may have put in a pod. Berth itself puts no secret there.
func masked(value any, redactor *strings.Replacer) any {
	switch value := value.(type) {
	case string:
		return urlPassword.ReplaceAllString(redactor.Replace(value), "${1}[MASKED]@")
	case []any:
		for i := range value {
			value[i] = masked(value[i], redactor)
		}
	case map[string]any:
		for key := range value {
			value[key] = masked(value[key], redactor)
		}
		if name, _ := value["name"].(string); config.LooksSecret(name) && value["value"] != nil {
			value["value"] = "[MASKED]"
		}
	}
	return value
}
