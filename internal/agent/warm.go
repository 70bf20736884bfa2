package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/job"
)

const (
	// keepBuildFile tells the build container that a warm pod began with that it is the job's.
	keepBuildFile = job.SharedDir + "/keep-build"
	// warmPollInterval is how often an idle container looks for its job. Under gVisor, inotify does not see what the kubelet writes.
	warmPollInterval = 10 * time.Millisecond
)

// runWarmHelper waits until the pod is claimed, and then runs its job as any helper does.
func runWarmHelper(ctx context.Context) error {
	syscall.Umask(0)
	if err := installAgent(); err != nil {
		return err
	}
	claim, err := awaitClaim(ctx, job.WarmClaimFile, job.PlanFile)
	if err != nil {
		return fmt.Errorf("%w in this warm pod: %w", errUnstarted, err)
	}
	if claim == job.KeepBuild {
		if err := os.WriteFile(keepBuildFile, nil, 0o644); err != nil {
			return err
		}
	}
	return runInPod(ctx, true)
}

// awaitClaim waits until the kubelet has written both the claim and the plan.
func awaitClaim(ctx context.Context, claimFile, planFile string) (job.WarmClaim, error) {
	deadline := time.Now().Add(job.MaxWarmIdle)
	var firstCame time.Time
	interval := warmPollInterval
	for {
		text, _ := os.ReadFile(claimFile)
		hasClaim := len(text) > 0
		hasPlan := exists(planFile)
		switch {
		case hasClaim && hasPlan:
			return job.WarmClaim(text), nil
		case firstCame.IsZero() && (hasClaim || hasPlan):
			firstCame = time.Now()
			deadline = firstCame.Add(job.WarmPlanTimeout)
			interval = time.Millisecond
		case time.Now().Before(deadline):
		case hasClaim:
			return "", errors.New("it was claimed, but its Secret has not arrived")
		case hasPlan:
			return "", errors.New("it has a Secret, but was not claimed")
		default:
			return "", fmt.Errorf("no job came within %s", job.MaxWarmIdle)
		}
		if !backoff.Sleep(ctx, interval) {
			return "", errors.New("it was told to stop")
		}
	}
}

// runWarmBuild runs the job's scripts if this build container turns out to be the job's, and otherwise nothing.
// That is so if it has replaced the pod's first, or if the helper says that the first is kept.
func runWarmBuild(ctx context.Context) error {
	hasReplacedFirst := os.Getenv(job.WarmClaimVariable) != ""
	if err := os.Unsetenv(job.WarmClaimVariable); err != nil {
		return err
	}
	// It outlasts the helper's wait, so that a claim at the last moment finds it.
	waiting, cancel := context.WithTimeout(ctx, job.MaxWarmIdle+2*job.WarmPlanTimeout)
	defer cancel()
	interval := warmPollInterval
	for {
		if hasReplacedFirst || exists(keepBuildFile) {
			if exists(job.ConnectInfoFile) {
				break
			}
			interval = time.Millisecond
		}
		if !backoff.Sleep(waiting, interval) {
			return nil
		}
	}
	if err := markBuildStarted(); err != nil {
		return err
	}
	return runBuild(ctx)
}
