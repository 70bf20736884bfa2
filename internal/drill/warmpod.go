package drill

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/status"
)

// checkWarmPod waits for a warm pod, and verifies that a job which overrides nothing takes it.
func checkWarmPod(ctx context.Context, t *checkRun) error {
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
	t.setActivity("running")
	_, err := t.expect(ctx, gitlabsim.Spec{Script: []string{"echo started"}}, result{lines: []string{"Using a warm pod", "started"}})
	return err
}
