package pausepods

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/kubernetes/adoption"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubetest"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
	"github.com/berth-ci/berth/internal/executor/kubernetes/quota"
)

const twoIdle = "[[runners.kubernetes.autoscaler.policy]]\nidle_count = 2"

// start starts a manager's caches, its Lease and its pause pods, until the test ends.
func start(t *testing.T, server *kubefake.Server, settings ...string) (*Controller, error) {
	t.Helper()
	return startWith(t, server, kubetest.Settings(t, settings...))
}

func startWith(t *testing.T, server *kubefake.Server, settings executor.Settings) (*Controller, error) {
	t.Helper()
	pods := podcache.New(kubetest.Dial(t, server.Connect()), kubetest.Log)
	quotas := quota.NewCache(pods, kubetest.Log)
	kubetest.Must(t, pods.Start(t.Context(), kubeapi.OwnNamespace, quotas))
	t.Cleanup(pods.Close)
	lease, err := adoption.StartLease(t.Context(), pods, kubetest.Owner, "manager")
	kubetest.Must(t, err)
	t.Cleanup(lease.Stop)
	controller, err := Start(t.Context(), settings, Options{
		Pods:        pods,
		Quotas:      quotas,
		Lease:       lease,
		ManagerName: "manager",
	})
	if controller != nil {
		t.Cleanup(controller.Close)
	}
	return controller, err
}

func wantReplicas(t *testing.T, server *kubefake.Server, want ...int32) {
	t.Helper()
	var got []int32
	for _, deployment := range kubefake.List[*appsv1.Deployment](server) {
		got = append(got, *deployment.Spec.Replicas)
	}
	kubetest.WantEqual(t, "the replicas", got, want)
}

func TestTheDeploymentIsScaledToZeroByStopIntakeAndDeletedByClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := kubefake.NewServer()
		controller, err := start(t, server, twoIdle)
		kubetest.Must(t, err)
		wantReplicas(t, server, 2)
		controller.StopIntake()
		kubetest.Advance(ReconcileInterval)
		wantReplicas(t, server, 0)
		controller.Close()
		wantReplicas(t, server)
	})
}

func TestAPausedEntryKeepsNoPausePods(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var paused atomic.Bool
		paused.Store(true)
		settings := kubetest.Settings(t, twoIdle)
		settings.Paused = paused.Load
		server := kubefake.NewServer()
		_, err := startWith(t, server, settings)
		kubetest.Must(t, err)
		wantReplicas(t, server)
		paused.Store(false)
		kubetest.Advance(ReconcileInterval)
		wantReplicas(t, server, 2)
		paused.Store(true)
		kubetest.Advance(ReconcileInterval)
		wantReplicas(t, server, 0)
	})
}

func TestAQuotaThatIsTooSmallTakesThePausePodsAwayUntilItGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := kubefake.NewServer()
		_, err := start(t, server, twoIdle)
		kubetest.Must(t, err)
		kubetest.Must(t, server.Create(kubetest.Quota(corev1.ResourceRequestsCPU, "3")))
		kubetest.Advance(ReconcileInterval)
		wantReplicas(t, server, 0)
		kubetest.Must(t, server.Delete("resourcequotas", kubetest.Namespace, "jobs", 0))
		kubetest.Advance(ReconcileInterval)
		wantReplicas(t, server, 2)
	})
}

func TestPausePodsNeedALeaseOnlyIfThereIsAPolicy(t *testing.T) {
	controller, err := Start(t.Context(), kubetest.Settings(t), Options{})
	kubetest.Must(t, err)
	kubetest.WantEqual(t, "there is no controller", controller == nil, true)
	_, err = Start(t.Context(), kubetest.Settings(t, twoIdle), Options{})
	kubetest.WantError(t, err, "missing RBAC")
}

func TestOnlyTheDefaultPriorityClassIsCreatedWhenItIsMissing(t *testing.T) {
	for class, want := range map[string]int{jobpod.PausePriorityClass: 1, "custom": 0} {
		synctest.Test(t, func(t *testing.T) {
			server := kubefake.NewServer()
			var refused atomic.Bool
			server.Admit(func(pod *corev1.Pod) error {
				if pod.Spec.PriorityClassName == class && !refused.Swap(true) {
					return errors.New("no PriorityClass with name " + class + " was found")
				}
				return nil
			})
			_, err := start(t, server, fmt.Sprintf("autoscaler.pause_pod_priority_class_name = %q", class), twoIdle)
			kubetest.WantEqual(t, "it has started", err == nil, want == 1)
			kubetest.WantEqual(t, "the classes", len(kubefake.List[*schedulingv1.PriorityClass](server)), want)
		})
	}
}
