package kubernetes

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/journal"
)

func firstJobsEntry() journal.Entry {
	entry := journal.NewEntry(job.Record{Version: job.RecordVersion, ID: 1, Token: tokenOf(1)})
	entry.Payload = []byte("{}")
	return entry
}

// journals returns the Secrets that are no job's.
func (c *fakeCluster) journals() (names []string) {
	for _, secret := range kubefake.List[*corev1.Secret](c.Server) {
		if jobOf(secret) == 0 {
			names = append(names, secret.Name)
		}
	}
	return names
}

// orphansAfter has the managers adopt for that long, and returns the entries that they have taken over.
func orphansAfter(d time.Duration, managers ...*fakeManager) (orphans []journal.Entry) {
	adoptFor(d, managers...)
	for _, m := range managers {
		orphans = append(orphans, m.journal.Orphans(m.t.Context())...)
	}
	return orphans
}

// findJob adopts for as long as FindJob cannot tell.
func (m *fakeManager) findJob(jobID int64) bool {
	m.t.Helper()
	since := time.Now()
	for range 10 {
		if found, err := m.FindJob(m.t.Context(), jobID, since); err == nil {
			return found
		}
		adoptFor(time.Second, m)
	}
	m.t.Fatal("FindJob cannot tell")
	return false
}

func TestAJobThatMeetsNoWaitIsNotJournaled(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager()
		c.complete(m.run(1))
		wantEqual(t, "the job is in the journal", m.observer.Journaled(), false)
		wantEqual(t, "the job's delays", m.observer.Lines(), nil)
	})
}

func TestOneSurvivorGetsAKilledManagersEntriesAndTheNextGetsThemAgain(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		killed := c.startManager()
		entry := firstJobsEntry()
		must(t, killed.journal.Put(t.Context(), entry))
		killed.kill()
		survivors := []*fakeManager{c.startManager(), c.startManager()}
		wantEqual(t, "the orphans before the Lease expires", orphansAfter(20*time.Second, survivors...), nil)
		wantEqual(t, "the orphans", orphansAfter(time.Minute, survivors...), []journal.Entry{entry})

		for _, survivor := range survivors {
			survivor.kill()
		}
		last := c.startManager()
		wantEqual(t, "the orphans after the second kill", orphansAfter(time.Minute, last), []journal.Entry{entry})
		last.journal.Delete(1)
		adoptFor(5*time.Second, last)
		wantEqual(t, "the journals that are left", c.journals(), nil)
		wantEqual(t, "the Leases that are left", c.leaseNames(), []string{last.managerName})
	})
}

func TestTheJournalDoesNotTakeTheLastSecretOfAQuota(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.setQuota(corev1.ResourceSecrets, "1")
		m := c.startManager()
		wantError(t, m.journal.Put(t.Context(), firstJobsEntry()), "no Secret to spare")
		running := m.run(1)
		m.journal.Delete(1)
		c.complete(running)
	})
}

func TestAManagerThatCannotReadJournalsGetsNoneHandedOverAndLeavesNoToken(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		killed := c.startManager()
		wantEqual(t, "a lone manager can hand over", killed.journal.CanHandOver(), true)
		older := c.newManager()
		older.api.Deny(func(r kubefake.Request) bool { return r.Verb == "update" })
		older.open()
		wantEqual(t, "the older manager has a journal", older.Journal() != nil, false)
		wantEqual(t, "a manager beside it can hand over", killed.journal.CanHandOver(), false)

		must(t, killed.journal.Put(t.Context(), firstJobsEntry()))
		killed.kill()
		adoptFor(time.Minute, older)
		wantEqual(t, "the journals that are left", c.journals(), nil)
	})
}

func TestAPodThatIsDeletedAfterACleanExitCanStillBeReported(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		leaving := c.startManager()
		leaving.run(1).leave()
		leaving.run(2).leave()
		leaving.exit()
		c.deletePod(1, 0)

		next := c.startManager()
		orphans := orphansAfter(2*time.Second, next)
		wantEqual(t, "the orphans", len(orphans), 1)
		wantFailure(t, job.Outcome{Failure: orphans[0].Failure}, job.CauseDeleted, "while the runner had no manager")
		next.requests()
		wantEqual(t, "the job that is adopted is found", next.findJob(2), true)
		wantEqual(t, "the job whose pod was deleted is found", next.findJob(1), false)
		wantEqual(t, "the requests", next.requests(), nil)
	})
}

func TestAPodWithoutItsSecretIsRemovedBeforeItsJobCountsAsAbsent(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		killed, survivor := c.startManager(), c.startManager()
		killed.api.Inject(kubefake.Fault{Request: "create secrets", Hang: true})
		killed.placeInBackground(killed.order(1))
		killed.kill()
		adoptFor(20*time.Second, survivor)
		_, err := survivor.FindJob(t.Context(), 1, time.Time{})
		wantError(t, err, "has yet to be adopted or removed")
		adoptFor(20*time.Second, survivor)
		wantEqual(t, "the job is found", survivor.findJob(1), false)
		c.wantNoObjects(1)
	})
}

func TestAManagerWhoseLeaseWasTakenTouchesNothingMore(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		cutOff, survivor := c.startManager(), c.startManager()
		running := cutOff.run(1)
		cutOff.api.Disconnect()
		placed := cutOff.placeInBackground(cutOff.order(2))
		adopted := adoptFor(time.Minute, survivor)
		wantJobs(t, adopted, 1)

		cutOff.api.Reconnect()
		wantEqual(t, "the Lease is lost", errors.Is(cutOff.ConfirmLease(t.Context()), journal.ErrTakenOver), true)
		_, err := placed()
		wantError(t, err, "taken over")
		running.cancel(job.Canceled())
		running.result()
		wantError(t, running.Remove(t.Context()), "taken over")
		cutOff.exit()

		c.wantNoObjects(2)
		wantEqual(t, "the Lease's holder", *c.leases()[cutOff.managerName].Spec.HolderIdentity, survivor.managerName)
		c.complete(adopted[0])
	})
}

func TestAManagerWithoutJobsInItsClusterHasAJournalThere(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		open := func() journal.Journal {
			m := c.newManager().deny("pods")
			m.api.Inject(kubefake.Fault{Request: "list leases", Times: 2, Err: errUnavailable})
			opened, err := m.shared.OpenJournal(t.Context(), &m.runner.Kubernetes, testOwner, m.shared.log)
			must(t, err)
			return opened
		}
		leaving, next := open(), open()
		entry := firstJobsEntry()
		must(t, leaving.Put(t.Context(), entry))
		leaving.Close()
		advance(time.Second)
		wantEqual(t, "what a cluster's own manager takes", orphansAfter(5*time.Second, c.startManager()), nil)
		wantEqual(t, "the orphans", next.Orphans(t.Context()), []journal.Entry{entry})
		next.Delete(1)
		advance(time.Second)
		next.Close()
		wantEqual(t, "the journals that are left", c.journals(), nil)
		wantEqual(t, "the Leases that are left", len(c.leases()), 1)

		denied := c.newManager().deny("leases")
		_, err := denied.shared.OpenJournal(t.Context(), &denied.runner.Kubernetes, testOwner, denied.shared.log)
		wantError(t, err, "may not create leases")
	})
}
