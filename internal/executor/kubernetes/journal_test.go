package kubernetes

import (
	"crypto/rand"
	"errors"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/journal"
)

func entryOf(jobID int64, payloadSize int) journal.Entry {
	entry := journal.NewEntry(job.Record{Version: job.RecordVersion, ID: jobID, Token: tokenOf(jobID)})
	entry.Payload = make([]byte, payloadSize)
	_, _ = rand.Read(entry.Payload) // so that it does not compress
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

func TestTheJournalsSecretExistsOnlyWhileAJobWaits(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager()
		m.requests()
		must(t, m.journal.Put(t.Context(), entryOf(1, 10)))
		must(t, m.journal.Put(t.Context(), entryOf(2, 10)))
		wantEqual(t, "the journals", c.journals(), []string{m.managerName})
		m.journal.Delete(1)
		advance(time.Second)
		m.journal.Delete(2)
		advance(time.Second)
		wantEqual(t, "the requests", m.requests(), []string{"create secrets", "update secrets", "update secrets", "delete secrets"})
		wantEqual(t, "the journals that are left", c.journals(), nil)
	})
}

func TestJobsThatWaitForTheJournalShareAWrite(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager()
		m.api.Inject(kubefake.Fault{Request: "create secrets", Times: 1, LoseReply: true})
		if m.journal.Put(t.Context(), entryOf(1, 10)) == nil {
			t.Error("a write without a reply counts as stored")
		}
		m.requests()
		var jobs sync.WaitGroup
		for jobID := range int64(50) {
			jobs.Go(func() { must(t, m.journal.Put(t.Context(), entryOf(jobID+2, 10))) })
		}
		jobs.Wait()
		wantEqual(t, "the requests", m.requests(), []string{"update secrets"})
	})
}

func TestOneSurvivorGetsAKilledManagersEntriesAndTheNextGetsThemAgain(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		killed := c.startManager()
		entry := entryOf(1, 100)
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

func TestAFullJournalKeepsEnoughToFailAJob(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		leaving := c.startManager()
		must(t, leaving.journal.Put(t.Context(), entryOf(1, 500<<10)))
		must(t, leaving.journal.Put(t.Context(), entryOf(2, 500<<10)))
		leaving.exit()
		orphans := orphansAfter(2*time.Second, c.startManager())
		wantEqual(t, "the orphans", len(orphans), 2)
		for _, entry := range orphans {
			wantEqual(t, "whether the job is to be failed", entry.Failure != nil, entry.Record.ID == 2)
		}
	})
}

func TestTheJournalDoesNotTakeTheLastSecretOfAQuota(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.setQuota(corev1.ResourceSecrets, "1")
		m := c.startManager()
		wantError(t, m.journal.Put(t.Context(), entryOf(1, 10)), "no Secret to spare")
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

		must(t, killed.journal.Put(t.Context(), entryOf(1, 10)))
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
		entry := entryOf(1, 10)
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
