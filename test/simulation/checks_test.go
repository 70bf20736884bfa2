package simulation

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

// ending is how a job has come to its end.
type ending string

const (
	ranToItsEnd        ending = "ran to its end"
	canceled           ending = "canceled"
	failedWithItsPod   ending = "failed with its pod"
	failedWhileAway    ending = "failed with its pod, which went while its manager was cut off"
	failedAtStop       ending = "failed before its script, as its manager stopped without the API server"
	failedAtStartOver  ending = "failed before its script, as its manager stopped while it started over"
	failedWithOldEntry ending = "failed before its script, as the reply to its first write to the journal was lost"
	failedInTheAnswer  ending = "failed, as only the start of GitLab's answer arrived"
	wentWrong          ending = "went wrong"
)

// refusal is a reason why the quota may refuse a manager's pod. docs/capacity.md has both.
type refusal string

const (
	repeatedCreate    refusal = "as the repeat of a create whose reply was lost"
	besideTerminating refusal = "beside a pod that was being deleted"
)

func jobOf(object metav1.Object) int64 {
	id, _ := strconv.ParseInt(object.GetLabels()[jobpod.JobLabel], 10, 64)
	return id
}

var rejectedPod = regexp.MustCompile(`pods "(.*)" is forbidden: exceeded quota`)

// checkRejection fails the test for a pod that a manager has sent without room, unless a refusal explains it.
func (s *simulation) checkRejection(message string) {
	name := rejectedPod.FindStringSubmatch(message)[1]
	pods := kubefake.List[*corev1.Pod](s.cluster)
	if slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Name == name }) {
		s.totals.refusals.add(repeatedCreate)
		return
	}
	var others []string
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil {
			s.totals.refusals.add(besideTerminating)
			return
		}
		others = append(others, fmt.Sprintf("%s (job %d, created at %s)", pod.Name, jobOf(pod), pod.CreationTimestamp.Sub(s.began)))
	}
	s.t.Errorf("at %s, the quota had no room for the pod %s beside %s", time.Since(s.began), name, strings.Join(others, ", "))
}

// check holds what GitLab was told against what has happened, once all is over. It counts the jobs' endings.
func (s *simulation) check() {
	for id, j := range s.jobs {
		got := j.Snapshot()
		end, err := j.judge(got)
		if err != nil {
			s.t.Errorf("job %d %v. It is %s/%s, with %+v. Its log:\n%s", id, err, got.State, got.FailureReason, j.facts, got.Text())
			end = wentWrong
		}
		s.totals.endings.add(end)
	}
	for _, pod := range kubefake.List[*corev1.Pod](s.cluster) {
		s.t.Errorf("the pod %s is left", pod.Name)
	}
	for _, secret := range kubefake.List[*corev1.Secret](s.cluster) {
		s.t.Errorf("the Secret %s is left", secret.Name)
	}
	for _, lease := range kubefake.List[*coordinationv1.Lease](s.cluster) {
		s.t.Errorf("the Lease %s is left", lease.Name)
	}
}

// judge returns how a job has ended, or what is wrong with that.
func (j *simulatedJob) judge(got gitlabsim.Snapshot) (ending, error) {
	isLost := got.Finished.IsZero()
	hasScriptsResult := got.State == gitlab.Success || got.FailureReason == gitlab.ScriptFailure
	switch {
	case j.starts > 1:
		return "", fmt.Errorf("has run %d times", j.starts)
	case got.Checksum == gitlabsim.ChecksumMismatched:
		return "", errors.New("has had two writers of its log")
	case isLost && j.lossWindow() == "":
		return "", errors.New("is lost")
	case isLost:
		return j.lossWindow(), nil
	case j.wasCanceled:
		return canceled, nil
	case j.sentAtCut && j.starts == 0 && strings.Contains(got.Text(), "cannot read the job that GitLab sent"):
		return failedInTheAnswer, nil
	case !hasScriptsResult && j.starts == 0 && j.endedAtTroubledStop:
		return failedAtStop, nil
	case !hasScriptsResult && !j.lostPod && j.starts == 0 && j.wasAbandoned && j.managerStopped:
		return failedAtStartOver, nil
	case !hasScriptsResult && !j.lostPod && j.starts == 0 && j.wasAbandoned && j.hasEntryInDoubt():
		return failedWithOldEntry, nil
	case !hasScriptsResult && !j.lostPod:
		return "", errors.New("has failed, although its pod was left alone")
	case !hasScriptsResult && j.tokenKeptBy != "":
		return failedWhileAway, nil
	case !hasScriptsResult:
		return failedWithItsPod, nil
	case !j.hasFinished || got.ExitCode != j.script.exitCode || !slices.Contains(got.Lines(), scriptEndLine):
		return "", errors.New("has a result or a log that is not its script's")
	}
	return ranToItsEnd, nil
}
