package kubernetes

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/executortest"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/job"
)

func (c *fakeCluster) platform() executortest.Platform {
	return executortest.Platform{
		Runner:  loadRunner(c.t),
		Open:    func(owner job.Owner) (executor.Executor, error) { return c.newManager().openExecutor(owner) },
		Starts:  c.startsOf,
		Running: c.isRunning,
		Finish:  c.finish,
		Kill:    func(jobID int64) { c.editPod(jobID, exit(jobpod.HelperName, 137, "")) },
		Objects: c.objectsOf,

		HoldStarts: c.pauseKubelet,
		Lose: func(jobID int64) {
			c.deletePod(jobID, 30)
			c.resumeKubelet()
		},
	}
}

func TestTheExecutorKeepsTheContract(t *testing.T) {
	for _, contract := range executortest.Cases() {
		t.Run(contract.Name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, c *fakeCluster) { contract.Run(t, c.platform()) })
		})
	}
}

func TestTheExecutorKeepsTheContractUnderAScarceQuota(t *testing.T) {
	for _, contract := range executortest.Cases() {
		t.Run(contract.Name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, c *fakeCluster) {
				c.setQuota(corev1.ResourcePods, "2")
				contract.Run(t, c.platform())
			})
		})
	}
}
