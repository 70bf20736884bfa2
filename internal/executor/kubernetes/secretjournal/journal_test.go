package secretjournal

import (
	"crypto/rand"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/executor/kubernetes/adoption"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubetest"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
	"github.com/berth-ci/berth/internal/executor/kubernetes/quota"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/journal"
)

type testJournal struct {
	*Journal
	t   *testing.T
	api *kubefake.Connection
}

func open(t *testing.T, server *kubefake.Server, manager string) testJournal {
	t.Helper()
	api := server.Connect()
	cache := podcache.New(kubetest.Dial(t, api), kubetest.Log)
	kubetest.Must(t, cache.Start(t.Context(), kubeapi.LeasesOnly, quota.NewCache(cache, kubetest.Log)))
	t.Cleanup(cache.Close)
	lease, err := adoption.StartLease(t.Context(), cache, kubetest.Owner, manager)
	kubetest.Must(t, err)
	t.Cleanup(lease.Stop)
	opened := Open(Options{Cache: cache, Owner: kubetest.Owner, Lease: lease, HasQuota: func() bool { return true }, Log: kubetest.Log})
	t.Cleanup(opened.Close)
	kubetest.Advance(time.Second)
	api.TakeRequests()
	return testJournal{Journal: opened, t: t, api: api}
}

// takeOver reads another manager's Secret, as if this one had taken its Lease.
func (j testJournal) takeOver(manager string) []journal.Entry {
	j.ReadTakenOver(j.t.Context(), podcache.Leases{manager: {Holder: j.options.Lease.Name(), ReadsJournals: true}})
	return j.Orphans(j.t.Context())
}

func entryOf(jobID int64, payloadSize int) journal.Entry {
	entry := journal.NewEntry(job.Record{Version: job.RecordVersion, ID: jobID, Token: "job-token"})
	entry.Payload = make([]byte, payloadSize)
	_, _ = rand.Read(entry.Payload) // so that it does not compress
	return entry
}

func TestTheSecretExistsOnlyWhileAJobWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := kubefake.NewServer()
		j := open(t, server, "manager")
		kubetest.Must(t, j.Put(t.Context(), entryOf(1, 10)))
		kubetest.Must(t, j.Put(t.Context(), entryOf(2, 10)))
		secret := kubefake.List[*corev1.Secret](server)[0]
		kubetest.WantEqual(t, "the Secret's name", secret.Name, "manager")
		kubetest.WantEqual(t, "its owner", secret.OwnerReferences[0].UID, j.options.Lease.UID())

		j.Delete(1)
		kubetest.Advance(time.Second)
		j.Delete(2)
		kubetest.Advance(time.Second)
		kubetest.WantEqual(t, "the requests", kubetest.Requests(j.api), []string{"create secrets", "update secrets", "update secrets", "delete secrets"})
		kubetest.WantEqual(t, "the Secrets that are left", len(kubefake.List[*corev1.Secret](server)), 0)
	})
}

func TestJobsThatWaitForTheJournalShareAWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := open(t, kubefake.NewServer(), "manager")
		j.api.Inject(kubefake.Fault{Request: "create secrets", Times: 1, LoseReply: true})
		if j.Put(t.Context(), entryOf(1, 10)) == nil {
			t.Error("a write without a reply counts as stored")
		}
		var jobs sync.WaitGroup
		for jobID := range int64(50) {
			jobs.Go(func() { kubetest.Must(t, j.Put(t.Context(), entryOf(jobID+2, 10))) })
		}
		jobs.Wait()
		kubetest.WantEqual(t, "the requests", kubetest.Requests(j.api), []string{"create secrets", "update secrets"})
	})
}

func TestAnEntryIsStoredOnceARetryHasWrittenIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := open(t, kubefake.NewServer(), "manager")
		j.api.Inject(kubefake.Fault{Request: "create secrets", Times: 1, LoseReply: true})
		kubetest.WantEqual(t, "the Put has failed", j.Put(t.Context(), entryOf(1, 10)) != nil, true)
		kubetest.WantEqual(t, "it is stored without a reply", j.IsStored(1), false)
		kubetest.Advance(5 * time.Second)
		kubetest.WantEqual(t, "it is stored after the retry", j.IsStored(1), true)

		j.api.Inject(kubefake.Fault{Request: "update secrets", Times: 1, LoseReply: true})
		kubetest.WantEqual(t, "the next Put has failed", j.Put(t.Context(), entryOf(1, 20)) != nil, true)
		kubetest.WantEqual(t, "the earlier entry is stored", j.IsStored(1), true)
		j.Delete(1)
		kubetest.WantEqual(t, "it is stored after its deletion", j.IsStored(1), false)
	})
}

func TestAFullJournalKeepsEnoughToFailAJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := kubefake.NewServer()
		first := open(t, server, "first")
		kubetest.Must(t, first.Put(t.Context(), entryOf(1, 500<<10)))
		kubetest.Must(t, first.Put(t.Context(), entryOf(2, 500<<10)))

		orphans := open(t, server, "next").takeOver("first")
		kubetest.WantEqual(t, "the orphans", len(orphans), 2)
		for _, entry := range orphans {
			kubetest.WantEqual(t, "whether the job is to be failed", entry.Failure != nil, entry.Record.ID == 2)
		}
	})
}

func TestAnEntryStaysInTheSecretThatItWasTakenOverWith(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := kubefake.NewServer()
		first := open(t, server, "first")
		entry := entryOf(1, 10)
		kubetest.Must(t, first.Add(entry))
		next := open(t, server, "next")
		kubetest.WantEqual(t, "the Lease is needed before it is read", next.NeedsLease("first"), true)
		kubetest.WantEqual(t, "the orphans", next.takeOver("first"), []journal.Entry{entry})
		kubetest.WantEqual(t, "the orphans that are left", next.takeOver("first"), nil)

		kubetest.Must(t, next.Put(t.Context(), entry))
		kubetest.WantEqual(t, "the requests", kubetest.Requests(next.api), []string{"get secrets", "update secrets"})
		next.Delete(1)
		kubetest.WantEqual(t, "the Lease is needed at the end", next.NeedsLease("first"), false)
	})
}

func TestAClosedJournalGivesBackWhatNoOtherManagerCanRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := open(t, kubefake.NewServer(), "manager")
		kubetest.Must(t, j.Put(t.Context(), entryOf(1, 10)))
		j.api.Disconnect()
		kubetest.Must(t, j.Add(entryOf(1, 20)))
		unwritten := entryOf(2, 10)
		kubetest.Must(t, j.Add(unwritten))
		if j.Put(t.Context(), entryOf(3, 10)) == nil {
			t.Error("an entry was written without a connection")
		}
		j.Close()
		kubetest.WantEqual(t, "the unwritten entries", j.Unwritten(), []journal.Entry{unwritten})
	})
}
