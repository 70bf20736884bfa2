package drill

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/status"
)

// maxWarmJobs is how many jobs may try for a warm pod. A busy kubelet can miss a claim, and that job then rightly gets a new pod.
const maxWarmJobs = 3

// checkWarmPod verifies that a job which overrides nothing takes a warm pod.
func checkWarmPod(ctx context.Context, t *checkRun) error {
	for range maxWarmJobs {
		if err := awaitWarmPod(ctx, t); err != nil {
			return err
		}
		t.setActivity("running")
		job, err := t.expect(ctx, gitlabsim.Spec{Script: []string{"echo started"}}, result{lines: []string{"started"}})
		if err != nil || slices.Contains(job.Snapshot().Lines(), "Using a warm pod") {
			return err
		}
	}
	return fmt.Errorf("none of %d jobs ran in a warm pod, although one was ready for each", maxWarmJobs)
}

func awaitWarmPod(ctx context.Context, t *checkRun) error {
	t.setActivity("waiting for a warm pod")
	var pods *status.WarmPods
	eventually(ctx, maxPodStartSeconds*time.Second, func() bool {
		pods = t.sandbox.manager.Status().Runners[0].Cells[0].WarmPods
		return pods == nil || pods.Ready > 0 || pods.Trouble != ""
	})
	switch {
	case pods == nil:
		return errors.New("no warm pods are kept; the manager's warning says why")
	case pods.Ready == 0 && pods.Trouble != "":
		return errors.New(pods.Trouble)
	case pods.Ready == 0:
		return fmt.Errorf("no warm pod was ready within %d s; the quota or the nodes may have no room to spare", maxPodStartSeconds)
	}
	return nil
}
