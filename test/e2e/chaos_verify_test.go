//go:build e2e && release

package e2e

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// failureCause is a fault that may fail a job. No other fault may.
type failureCause struct {
	name string
	// says is what the job's log must then hold.
	says *regexp.Regexp
	// reason is empty if that depends on what was under way.
	reason gitlab.FailureReason
}

var (
	noSpace = regexp.MustCompile(`(?i)no space left on device`)

	podDeleted       = failureCause{"its pod was deleted", regexp.MustCompile(`pod \S+ was deleted|pod, containers or machine went`), gitlab.SystemFailure}
	podDiskFull      = failureCause{"its pod's disk was full", noSpace, ""}
	managersDiskFull = failureCause{"the managers' disk was full", noSpace, ""}
)

func (c failureCause) ending() string { return "failed, and said that " + c.name }

// verifyJobs waits for the jobs, and reports all that is wrong with them, and the totals.
func (h *chaos) verifyJobs() {
	h.await("all jobs to end", func() bool { return len(h.queue.inState(gitlabsim.Pending))+len(h.queue.inState(gitlab.Running)) == 0 })
	const mostLogs = 10
	var (
		endings        = map[string]int{}
		wrong, onShell int
	)
	for _, id := range slices.Sorted(maps.Keys(h.queue.jobs)) {
		job := h.queue.facts(h.queue.jobs[id])
		got := job.Snapshot()
		ending, err := job.judge(got)
		if err != nil {
			ending = "went wrong"
			h.T.Errorf("job %d %v. It is %s/%s/%d; on the shell: %t; its faults: %v", id, err, got.State, got.FailureReason, got.ExitCode, job.isOnShell, job.causes)
			if wrong++; wrong <= mostLogs {
				h.T.Logf("its log:\n%s", strings.ReplaceAll(got.Text(), strings.Repeat("0", chaosLineWidth-2), ""))
			}
		}
		endings[ending]++
		if job.isOnShell {
			onShell++
		}
	}

	h.T.Logf("seed %d: %d jobs, of which %d on the shell", *chaosSeed, h.queue.count(), onShell)
	for _, ending := range slices.Sorted(maps.Keys(endings)) {
		h.T.Logf("%6d %s", endings[ending], ending)
	}
	for _, fault := range h.faults {
		h.T.Logf("%6d times %s, which hit %d %s", fault.times, fault.name, fault.hits, fault.target)
		if fault.hits == 0 {
			h.T.Errorf("no %s hit anything", fault.name)
		}
	}
	if !h.queue.hasEnough() {
		h.T.Errorf("the run stalled before it had %d jobs", h.jobs)
	}
	if h.hasDiskAndTLSFaults && endings[podDiskFull.ending()] == 0 {
		h.T.Error("no job failed on its pod's full disk")
	}
	h.verifyWarmPodsWereUsed()
}

func (h *chaos) verifyWarmPodsWereUsed() {
	if h.warmPods == 0 {
		return
	}
	var warmJobs int
	for _, job := range h.queue.jobs {
		if strings.Contains(job.Snapshot().Text(), warmLine) {
			warmJobs++
		}
	}
	if h.T.Logf("%6d took a warm pod", warmJobs); warmJobs < h.warmPods {
		h.T.Errorf("want at least %d", h.warmPods)
	}
}

// judge returns how a job has ended, or what is wrong with that.
func (j *chaosJob) judge(got gitlabsim.Snapshot) (ending string, _ error) {
	text := got.Text()
	switch {
	case j.starts > 1:
		return "", fmt.Errorf("ran %d times", j.starts)
	case got.FinalUpdates != 1:
		return "", fmt.Errorf("got %d final states", got.FinalUpdates)
	case got.Checksum == gitlabsim.ChecksumMismatched:
		return "", errors.New("had two writers of its log")
	case strings.Contains(text, j.Token()):
		return "", errors.New("has its token in its log")
	}
	err := j.checkRanToItsEnd(got)
	if err == nil {
		return "had their script's result, whole log and artifact", nil
	}
	for _, cause := range j.causes {
		hasReason := cause.reason == "" || got.FailureReason == cause.reason
		if got.State == gitlab.Failed && hasReason && cause.says.MatchString(text) {
			return cause.ending(), nil
		}
	}
	return "", err
}

// checkRanToItsEnd returns how the job differs from one that has met no fault.
func (j *chaosJob) checkRanToItsEnd(got gitlabsim.Snapshot) error {
	state, reason, lastLine := gitlab.Success, gitlab.FailureReason(""), "Job succeeded"
	if j.exitCode != 0 {
		state, reason, lastLine = gitlab.Failed, gitlab.ScriptFailure, "Job failed"
	}
	if j.starts != 1 || got.State != state || got.FailureReason != reason || got.ExitCode != j.exitCode {
		return fmt.Errorf("has not the result of its script, which started %d times and would exit with %d", j.starts, j.exitCode)
	}

	var whole []string
	for line := range chaosLines {
		whole = append(whole, fmt.Sprintf("line %0*d", chaosLineWidth, line+1))
	}
	text := got.Text()
	lines := slices.DeleteFunc(got.Lines(), func(line string) bool { return !strings.HasPrefix(line, "line ") })
	if !slices.Equal(lines, whole) || strings.Count(text, "Running with berth") != 1 || strings.Count(text, lastLine) != 1 {
		return errors.New("has a damaged log")
	}
	if !rig.HasItsChecksum(got) {
		return errors.New("has a log without a checksum")
	}

	packed := got.Artifacts["archive"]
	archive, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	if err != nil {
		return fmt.Errorf("has no readable artifact: %w", err)
	}
	if content, _ := fs.ReadFile(archive, "out"); string(content) != fmt.Sprintln(j.ID()) {
		return fmt.Errorf("has %q in its artifact", content)
	}
	return nil
}
