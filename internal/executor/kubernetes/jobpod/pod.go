package jobpod

import (
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/job"
)

// pod returns a job's pod. It holds no secret: those are in the Secret of the same name.
func (t *Template) pod(plan *job.Plan, id Identity, now time.Time) (*corev1.Pod, error) {
	name := id.Name
	settings := t.settings
	pod := &corev1.Pod{
		ObjectMeta: t.metadata(plan, id),
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			// Until the token expires, the agent may be waiting to report.
			ActiveDeadlineSeconds:         new(max(int64(plan.Record.TokenExpiry().Sub(now).Seconds()), 1)),
			TerminationGracePeriodSeconds: settings.PodTerminationGracePeriodSeconds,
			ServiceAccountName:            settings.ServiceAccount,
			AutomountServiceAccountToken:  settings.AutomountServiceAccountToken,
			NodeSelector:                  settings.NodeSelector,
			Tolerations:                   tolerations(settings.NodeTolerations),
			PriorityClassName:             settings.PriorityClassName,
			SchedulerName:                 settings.SchedulerName,
			Volumes:                       volumes(plan, name),
		},
	}
	if settings.RuntimeClassName != "" {
		pod.Spec.RuntimeClassName = &settings.RuntimeClassName
	}
	for _, secret := range settings.ImagePullSecrets {
		pod.Spec.ImagePullSecrets = append(pod.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: secret})
	}
	if len(plan.DockerConfig) > 0 {
		pod.Spec.ImagePullSecrets = append(pod.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	return pod, t.addContainers(&pod.Spec, plan, name)
}

func (t *Template) metadata(plan *job.Plan, id Identity) metav1.ObjectMeta {
	public := map[string]string{}
	for _, variable := range plan.Variables {
		if variable.Public && !variable.File {
			public[variable.Key] = variable.Value
		}
	}
	expand := func(text string) string {
		return plan.Record.Mask(job.Expand(text, func(name string) string { return public[name] }))
	}

	labels := map[string]string{"app.kubernetes.io/managed-by": "berth"}
	for key, value := range t.settings.PodLabels {
		labels[key] = labelValue(expand(value))
	}
	maps.Copy(labels, map[string]string{OwnerLabel: string(id.Owner), ManagerLabel: id.Manager, JobLabel: strconv.FormatInt(plan.Record.ID, 10)})

	annotations := map[string]string{
		// An evicted job is a failed job.
		"cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
		"karpenter.sh/do-not-disrupt":                    "true",
		// Dashboards and log pipelines that were built for gitlab-runner read these.
		"job.runner.gitlab.com/id":     strconv.FormatInt(plan.Record.ID, 10),
		"job.runner.gitlab.com/name":   expand("$CI_JOB_NAME"),
		"job.runner.gitlab.com/url":    expand("$CI_JOB_URL"),
		"project.runner.gitlab.com/id": strconv.FormatInt(plan.Record.Seat.ProjectID, 10),
	}
	for key, value := range t.settings.PodAnnotations {
		annotations[key] = expand(value)
	}
	seat, _ := json.Marshal(plan.Record.Seat)
	annotations[SeatAnnotation] = string(seat)
	return metav1.ObjectMeta{Name: id.Name, Namespace: t.settings.Namespace, Labels: labels, Annotations: annotations}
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

// tolerations reads "key=value", "key=" or "key" as the taint, and the effect as its value.
func tolerations(table map[string]string) []corev1.Toleration {
	var list []corev1.Toleration
	for _, taint := range slices.Sorted(maps.Keys(table)) {
		toleration := corev1.Toleration{Key: taint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffect(table[taint])}
		if key, value, found := strings.Cut(taint, "="); found {
			toleration.Key, toleration.Value, toleration.Operator = key, value, corev1.TolerationOpEqual
		}
		list = append(list, toleration)
	}
	return list
}

func volumes(plan *job.Plan, secretName string) []corev1.Volume {
	empty := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
	list := []corev1.Volume{
		{Name: RepoVolume, VolumeSource: empty},
		{Name: SharedVolume, VolumeSource: empty},
		{Name: PlanVolume, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{
			SecretName: secretName, Items: []corev1.KeyToPath{{Key: PlanKey, Path: path.Base(job.PlanFile)}},
		}}},
	}
	if len(plan.Services) == 0 {
		return list
	}
	return append(list,
		corev1.Volume{Name: StartedVolume, VolumeSource: empty},
		corev1.Volume{Name: NoticeVolume, VolumeSource: corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{
			Items: []corev1.DownwardAPIVolumeFile{{
				Path:     path.Base(job.NoticeFile),
				FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + NoticeAnnotation + "']"},
			}},
		}}})
}
