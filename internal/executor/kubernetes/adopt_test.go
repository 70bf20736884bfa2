package kubernetes

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/job"
)

func TestOneSurvivorAdoptsAKilledManagersJobsWhenItsLeaseExpires(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		survivors := []*fakeManager{c.startManager(), c.startManager(), c.startManager()}
		for _, survivor := range survivors {
			survivor.api.DelayWatches("leases", 500*time.Millisecond) // so that all of them try
		}
		killed := c.startManager()
		killed.kill(killed.run(1), killed.run(2))

		wantJobs(t, adoptFor(25*time.Second, survivors...))
		adopted := adoptFor(time.Minute, survivors...)
		wantJobs(t, adopted, 1, 2)
		if adopted[0].manager != adopted[1].manager {
			t.Error("two managers have adopted the jobs of one Lease")
		}
		wantEqual(t, "the Lease's holder", *c.leases()[killed.managerName].Spec.HolderIdentity, adopted[0].manager.managerName)

		c.complete(adopted[0])
		c.complete(adopted[1])
		wantJobs(t, adoptFor(5*time.Second, survivors...))
		wantEqual(t, "the killed manager's Lease", c.leases()[killed.managerName], nil)
	})
}

func TestAJobIsAdoptedAtOnceAfterACleanExitAndAgainAfterTheNext(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager()
		running := m.run(1)
		for range 2 {
			next := c.startManager()
			running.leave()
			m.exit()
			adopted := adoptFor(2*time.Second, next)
			wantJobs(t, adopted, 1)
			m, running = next, adopted[0]
		}
		c.complete(running)
		adoptFor(5*time.Second, m)
		m.exit()
		wantEqual(t, "the Leases that are left", c.leaseNames(), nil)
	})
}

func TestAnIdleManagerAdoptsBeforeABusyOne(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		busy, idle, leaving := c.startManager(), c.startManager(), c.startManager()
		busy.run(1)
		leaving.run(2).leave()
		leaving.exit()
		advance(time.Second)

		wantJobs(t, adoptFor(time.Second, busy))
		wantJobs(t, adoptFor(time.Second, idle), 2)
		wantJobs(t, adoptFor(5*time.Second, busy))
	})
}

func TestAJobIsAdoptedThoughTheReplyToTheTakeoverIsLost(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		leaving, survivor := c.startManager(), c.startManager()
		leaving.run(1).leave()
		leaving.exit()
		survivor.api.Inject(kubefake.Fault{Request: "patch leases", Times: 1, LoseReply: true})
		survivor.api.Inject(kubefake.Fault{Request: "get secrets", Times: 2, Err: errUnavailable})

		adopted := adoptFor(10*time.Second, survivor)
		wantJobs(t, adopted, 1)
		c.complete(adopted[0])
	})
}

func TestAnOutageOfTheServerMakesNoManagerLookDead(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		first, second := c.startManager(), c.startManager()
		running := first.run(1)
		first.api.Disconnect()
		second.api.Disconnect()
		wantJobs(t, adoptFor(2*time.Minute, second))

		second.api.Reconnect()
		wantJobs(t, adoptFor(6*time.Second, second))
		first.api.Reconnect()
		wantJobs(t, adoptFor(time.Minute, second))
		c.complete(running)
	})
}

func TestAnAdoptedJobIsPlacedAgainFromItsSecret(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.pauseKubelet()
		leaving, survivor := c.startManager(), c.startManager()
		leaving.run(1).leave()
		leaving.exit()
		adopted := adoptFor(2*time.Second, survivor)
		wantJobs(t, adopted, 1)

		c.editPod(1, rejectAtNode)
		advance(time.Second)
		wantEqual(t, "the next pod", c.pod(1).Name, jobpod.Name(testOwner, 1, 2))
		wantEqual(t, "its manager", c.pod(1).Labels[jobpod.ManagerLabel], survivor.managerName)
		c.resumeKubelet()
		c.complete(adopted[0])
	})
}

func TestAPodWhoseManagerDiedBeforeItsSecretIsDeleted(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		killed, survivor := c.startManager(), c.startManager()
		killed.api.Inject(kubefake.Fault{Request: "create secrets", Hang: true})
		killed.placeInBackground(killed.order(1))
		killed.kill()
		wantEqual(t, "the job's objects", len(c.objectsOf(1)), 1)

		wantJobs(t, adoptFor(time.Minute, survivor))
		c.wantNoObjects(1)
		wantText(t, survivor.managerLog.String(), "Removing a pod whose job has no record")
	})
}

func TestAJobWhosePodGoesBeforeItsManagersLeaseExpiresIsStillReported(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		killed, survivor := c.startManager(), c.startManager()
		killed.kill(killed.run(1))
		c.editPod(1, markDisrupted("EvictionByEvictionAPI"))
		c.deletePod(1, 30)
		advance(time.Second)
		c.wantNoObjects(1)

		adopted := adoptFor(time.Minute, survivor)
		wantJobs(t, adopted, 1)
		wantEqual(t, "the job's token", adopted[0].Record().Token, tokenOf(1))
		wantFailure(t, adopted[0].result(), job.CauseEvicted, "was evicted")
	})
}

func TestALivingManagersJobsAreLeftToIt(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		owner, other := c.startManager(), c.startManager()
		other.requests()
		c.complete(owner.run(1))
		wantEqual(t, "another manager's requests for a job that ends well", other.requests(), nil)

		deleted := owner.run(2)
		c.deletePod(2, 30)
		wantFailure(t, deleted.result(), job.CauseDeleted, "was deleted")
		deleted.remove()
		wantJobs(t, adoptFor(70*time.Second, other))
		owner.exit()
		wantJobs(t, adoptFor(10*time.Second, other))
	})
}

func TestWithoutLeasesAJobIsAdoptedOnlyLongAfterItHasEnded(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		killed := c.newManager().deny("leases").open()
		survivor := c.newManager().deny("leases").open()
		killed.kill(killed.run(1))
		wantJobs(t, adoptFor(time.Minute, survivor))

		c.finish(1, succeeded)
		wantJobs(t, adoptFor(29*time.Second, survivor))
		adopted := adoptFor(5*time.Second, survivor)
		wantJobs(t, adopted, 1)
		wantEqual(t, "the outcome", adopted[0].result(), succeeded)
	})
}

func TestWithoutLeasesAManagerThatStartsOverAdoptsItsOwnJobsAtOnce(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.newManager().deny("leases").open()
		m.run(1).leave()
		m.exit()
		adopted := adoptFor(time.Second, m.open())
		wantJobs(t, adopted, 1)
		c.complete(adopted[0])
	})
}

func TestAnAdoptedJobsOwnNamespaceIsDeletedWithIt(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		leaving := c.startManager("namespace_per_job = true")
		leaving.run(1).leave()
		leaving.exit()
		adopted := adoptFor(2*time.Second, c.startManager("namespace_per_job = true"))
		wantJobs(t, adopted, 1)
		c.complete(adopted[0])
		wantEqual(t, "the namespaces that are left", len(kubefake.List[*corev1.Namespace](c.Server)), 0)
	})
}

func TestARemovedPodThatALateWatchStillShowsIsNotAdopted(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager()
		m.api.DelayWatches("pods", 3*time.Second)
		c.complete(m.run(1))
		m.requests()
		wantJobs(t, adoptFor(5*time.Second, m))
		wantEqual(t, "the requests", m.requests(), nil)
	})
}

func TestAJobWhoseSecretIsUnconfirmedRunsOnWhenItsManagerLetsGo(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		suspended := c.startManager()
		suspended.api.Inject(kubefake.Fault{Request: "create secrets", LoseReply: true})
		suspended.api.Inject(kubefake.Fault{Request: "get secrets", LoseReply: true})
		ctx, letGo := context.WithCancel(t.Context())
		time.AfterFunc(3*time.Second, letGo)
		placement, err := suspended.Place(ctx, suspended.order(1))
		must(t, err)
		wantEqual(t, "whether the job is sure to be recorded", placement.IsRecorded(), false)
		suspended.exit()

		adopted := adoptFor(10*time.Second, c.startManager())
		wantJobs(t, adopted, 1)
		c.complete(adopted[0])
	})
}
