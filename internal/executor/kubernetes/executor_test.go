package kubernetes

import (
	"errors"
	"slices"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
)

func count(requests []string, wanted string) int {
	return len(slices.DeleteFunc(slices.Clone(requests), func(request string) bool { return request != wanted }))
}

func TestAJobCostsThreeRequests(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager()
		m.requests()

		order := m.order(1)
		order.Reservation = m.reserve()
		running := m.placeOrder(order)
		advance(2 * time.Minute)
		c.complete(running)

		wantEqual(t, "the requests", m.requests(), []string{"create pods", "create secrets", "delete pods"})
		wantEqual(t, "the pods that were counted", m.metric("berth_kubernetes_requests_total", "create", "pods", "201"), 2) // and one dry run
	})
}

func TestAnIdleManagerOnlyRenewsItsLease(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager()
		m.api.TakeRequests()
		adoptFor(time.Minute, m)

		var requests []string
		for _, r := range m.api.TakeRequests() {
			requests = append(requests, r.String()+"/"+r.Name)
		}
		wantEqual(t, "the requests of a minute", requests, slices.Repeat([]string{"patch leases/" + m.managerName}, 6))
	})
}

func TestEntriesInOneNamespaceShareTheirWatches(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager()
		m.requests()
		second, err := m.openExecutor("abcdefabcd")
		must(t, err)
		advance(time.Second)
		second.Close()

		c.complete(m.run(1))
		requests := m.requests()
		wantEqual(t, "further lists and watches of pods", count(requests, "list pods")+count(requests, "watch pods"), 0)
	})
}

func TestOpenNamesTheRightThatIsMissing(t *testing.T) {
	for _, test := range []struct{ resource, settings, want string }{
		{"secrets", "", "namespace ci: missing RBAC: the manager may not create secrets, get secrets. Bind it to the Role"},
		{"poddisruptionbudgets", "pod_disruption_budget = true", "may not create poddisruptionbudgets, which pod_disruption_budget needs"},
		{"namespaces", "namespace_per_job = true", "which namespace_per_job needs"},
		{"resourcequotas", "capacity.enabled = true", "may not list and watch resourcequotas"},
		{"leases", idlePausePods, "pause pods belong to their manager's Lease"},
	} {
		t.Run(test.resource, func(t *testing.T) {
			inCluster(t, func(t *testing.T, c *fakeCluster) {
				_, err := c.newManager(test.settings).deny(test.resource).openExecutor(testOwner)
				wantError(t, err, test.want)
				wantEqual(t, "the Leases that are left", c.leaseNames(), nil)
			})
		})
	}
}

func TestJobsRunWithOnlyTheRightsToPodsAndSecrets(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.newManager().deny("leases", "resourcequotas", "events", "pods/log").open()
		must(t, m.Ready())
		order := m.order(1, withDatabase, withVariable("CI_DEBUG_SERVICES", "true"))
		wantEqual(t, "the job's warnings", order.Plan.Warnings, []string{"Ignoring CI_DEBUG_SERVICES: the runner may not read pods' logs"})
		order.Reservation = m.reserve()
		running := m.placeOrder(order)
		advance(time.Second)
		c.complete(running)

		wantText(t, m.managerLog.String(), "Missing RBAC: the manager may not list resourcequotas, watch resourcequotas, so jobs are taken")
		wantText(t, m.managerLog.String(), "Missing RBAC: the manager may not create leases")
	})
}

func TestOpenWaitsOutAServerThatThrottles(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.newManager()
		for _, request := range []string{"create selfsubjectaccessreviews", "list pods", "create leases", "list resourcequotas"} {
			m.api.Inject(kubefake.Fault{Request: request, Times: 2, Err: apierrors.NewTooManyRequests("busy", 1)})
		}
		must(t, m.open().Ready())
	})
}

func TestOpenSaysWhichClusterIsUnreachable(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.newManager()
		m.api.Disconnect()
		_, err := m.openExecutor(testOwner)
		wantError(t, err, "cluster http://cluster.invalid, namespace ci: ")

		m.api.Reconnect()
		must(t, m.open().Ready())
	})
}

func TestARetryAfterHoldsBackEveryRequestToTheCluster(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager()
		first := m.run(1)
		c.finish(1, succeeded)
		first.result()

		m.api.Inject(kubefake.Fault{Request: "create pods", Times: 1, Err: apierrors.NewTooManyRequests("busy", 3)})
		began := time.Now()
		placed := m.placeInBackground(m.order(2))
		first.remove()
		wantEqual(t, "the wait of another job's request", time.Since(began), 3*time.Second)
		_, err := placed()
		must(t, err)
	})
}

func TestRequestsKeepToTheConfiguredRate(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager("api_qps = 2", "api_burst = 2")
		advance(time.Second)
		began := time.Now()
		for id := range int64(3) {
			m.place(1 + id)
		}
		wantEqual(t, "the time for six requests, two of them in the burst", time.Since(began), 2*time.Second)
	})
}

func TestNoJobIsAskedForWhileTheLeaseCannotBeRenewed(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager()
		m.api.Inject(kubefake.Fault{Request: "patch leases", Err: errors.New("no route to host")})
		advance(podcache.RenewInterval)
		wantError(t, m.Ready(), "cannot renew its Lease")

		m.api.ClearFaults()
		advance(5 * time.Second)
		must(t, m.Ready())
	})
}

func TestALeaseThatWasDeletedIsCreatedAgain(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager()
		must(t, c.Delete("leases", testNamespace, m.managerName, 0))
		advance(podcache.RenewInterval)
		wantEqual(t, "the Leases", c.leaseNames(), []string{m.managerName})

		m.exit()
		wantEqual(t, "the Leases after a clean exit", c.leaseNames(), nil)
	})
}
