package jobpod

import (
	"encoding/json"
	"maps"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/sizing"
)

const (
	managedByLabel = "app.kubernetes.io/managed-by"
	// `kubectl logs` and `kubectl exec` would otherwise take the first container, which is the helper.
	defaultContainerAnnotation = "kubectl.kubernetes.io/default-container"
	// An evicted job is a failed job.
	karpenterAnnotation = "karpenter.sh/do-not-disrupt"
	// autoscalerAnnotation is left to the config. The cluster autoscaler spares a pod with no controller anyway,
	// and GKE Autopilot takes "false" for extended run time, which rules out Spot, compute classes and pod affinity.
	autoscalerAnnotation = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	// Network policies, dashboards and log pipelines that were built for gitlab-runner read keys in this domain, and podLabel.
	upstreamDomain = "runner.gitlab.com/"
	podLabel       = "pod"
)

// isReservedKey reports whether a label or annotation is one that no job may set.
func isReservedKey(key string) bool {
	key = strings.ToLower(key)
	return strings.HasPrefix(key, keyPrefix) || strings.Contains("."+key, "."+upstreamDomain) ||
		slices.Contains([]string{managedByLabel, podLabel, autoscalerAnnotation, karpenterAnnotation}, key)
}

func (b *builder) metadata() metav1.ObjectMeta {
	record := b.plan.Record
	jobID := strconv.FormatInt(record.ID, 10)
	projectID := strconv.FormatInt(record.ConcurrentIDs.ProjectID, 10)
	group, project := path.Split(projectPath(record))
	root, _, _ := strings.Cut(group, "/")

	labels := map[string]string{
		"project." + upstreamDomain + "id":             projectID,
		"project." + upstreamDomain + "name":           project,
		"project." + upstreamDomain + "namespace":      group,
		"project." + upstreamDomain + "namespace-id":   b.expand("$CI_PROJECT_NAMESPACE_ID"),
		"project." + upstreamDomain + "root-namespace": root,
	}
	maps.Copy(labels, b.labelsOfAnyPod(b.id.Name))
	b.addConfigured(labels, b.settings.PodLabels)
	maps.Copy(labels, b.overrides.labels)
	for key, value := range labels {
		labels[key] = labelValue(value)
	}
	maps.Copy(labels, map[string]string{OwnerLabel: string(b.id.Owner), ManagerLabel: b.id.Manager, JobLabel: jobID})

	concurrentIDs, _ := json.Marshal(record.ConcurrentIDs)
	annotations := map[string]string{
		ConcurrentIDsAnnotation:                string(concurrentIDs),
		defaultContainerAnnotation:             BuildName,
		karpenterAnnotation:                    "true",
		"job." + upstreamDomain + "id":         jobID,
		"job." + upstreamDomain + "name":       b.expand("$CI_JOB_NAME"),
		"job." + upstreamDomain + "url":        b.expand("$CI_JOB_URL"),
		"job." + upstreamDomain + "ref":        b.expand("$CI_COMMIT_REF_NAME"),
		"job." + upstreamDomain + "sha":        b.expand("$CI_COMMIT_SHA"),
		"job." + upstreamDomain + "before_sha": b.expand("$CI_COMMIT_BEFORE_SHA"),
		"job." + upstreamDomain + "timeout":    record.Deadline.Sub(record.Accepted).String(),
		"project." + upstreamDomain + "id":     projectID,
	}
	if b.sizingBounds != nil {
		annotations[SizingKeyAnnotation] = sizing.KeyOf(b.plan).String()
	}
	b.addConfigured(annotations, b.settings.PodAnnotations)
	maps.Copy(annotations, b.overrides.annotations)

	return metav1.ObjectMeta{Name: b.id.Name, Namespace: b.namespaceOf(record.ID, b.overrides), Labels: labels, Annotations: annotations}
}

// namespaceOf returns the namespace of a job's pod.
func (t *Template) namespaceOf(jobID int64, overrides *jobSettings) string {
	if t.settings.NamespacePerJob {
		return "ci-job-" + strconv.FormatInt(jobID, 10)
	}
	return overrides.namespace
}

// labelsOfAnyPod returns the labels that do not depend on a pod's job.
func (t *Template) labelsOfAnyPod(name string) map[string]string {
	return map[string]string{
		managedByLabel:                       "berth",
		podLabel:                             name,
		"job." + upstreamDomain + "pod":      name,
		"manager." + upstreamDomain + "name": t.runnerName,
	}
}

// addConfigured adds the config's labels or annotations, with the job's variables expanded. It leaves out Berth's own keys.
func (b *builder) addConfigured(to, configured map[string]string) {
	for key, value := range configured {
		if !strings.HasPrefix(key, keyPrefix) {
			to[key] = b.expand(value)
		}
	}
}

// warnOfReservedKeys warns of the keys that addConfigured leaves out.
func (t *Template) warnOfReservedKeys(key string, configured map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(configured)) {
		if strings.HasPrefix(name, keyPrefix) {
			t.warnf(key, "%s is ignored, since Berth finds its jobs by names that begin with %s", name, keyPrefix)
		}
	}
}

// expand fills in the job's public variables, and masks any secret in the result.
func (b *builder) expand(text string) string { return b.plan.Record.Mask(job.Expand(text, b.variable)) }

// podVariables returns the variables that may show in a pod: the public ones.
// A job can give any variable any value, so those that keep jobs apart come from the runner's own knowledge.
func (t *Template) podVariables(plan *job.Plan) func(name string) string {
	values := map[string]string{}
	for _, variable := range plan.Variables {
		if variable.Public && !variable.File && job.FitsEnvironment(variable.Key, variable.Value) {
			values[variable.Key] = variable.Value
		}
	}
	record := plan.Record
	maps.Copy(values, map[string]string{
		"CI_JOB_ID":                strconv.FormatInt(record.ID, 10),
		"CI_PROJECT_ID":            strconv.FormatInt(record.ConcurrentIDs.ProjectID, 10),
		"CI_PROJECT_PATH":          projectPath(record),
		"CI_CONCURRENT_ID":         strconv.Itoa(record.ConcurrentIDs.Number),
		"CI_CONCURRENT_PROJECT_ID": strconv.Itoa(record.ConcurrentIDs.InProject),
		"CI_BUILDS_DIR":            t.executorInfo.BuildsDir,
		"CI_PROJECT_DIR":           plan.ProjectDir,
	})
	return func(name string) string { return values[name] }
}

// projectPath returns "group/project", also where GitLab is served below a path of its own.
func projectPath(record job.Record) string {
	if server, err := url.Parse(record.URL); err == nil {
		return strings.TrimPrefix(record.Project, strings.Trim(server.Path, "/")+"/")
	}
	return record.Project
}

// labelValue makes text such as a branch name into something that the API server accepts.
func labelValue(text string) string {
	const longest = 63
	text = strings.Map(func(r rune) rune {
		if r == '-' || r == '.' || ('0' <= r && r <= '9') || ('a' <= r && r <= 'z') || ('A' <= r && r <= 'Z') {
			return r
		}
		return '_'
	}, text)
	return strings.Trim(text[:min(len(text), longest)], "-._")
}
