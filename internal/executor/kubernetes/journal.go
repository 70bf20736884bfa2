package kubernetes

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/kubernetes/adoption"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
	"github.com/berth-ci/berth/internal/executor/kubernetes/secretjournal"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/journal"
)

// Journal implements executor.Executor.
func (e *Executor) Journal() journal.Journal {
	if e.journal == nil {
		return nil
	}
	return e.journal
}

// ConfirmLease implements executor.Executor.
func (e *Executor) ConfirmLease(ctx context.Context) error { return e.lease.Confirm(ctx) }

// FindJob implements executor.Executor. A pod counts only with its Secret.
func (e *Executor) FindJob(ctx context.Context, jobID int64, since time.Time) (bool, error) {
	if e.adopted.has(jobID) {
		return true, nil
	}
	if err := e.cache.StaleError(); err != nil {
		return false, err
	}
	pods := e.cache.PodsOf(e.owner)
	leases := e.cache.LeasesOf(e.owner)
	var unknown error
	for _, pod := range pods {
		if pod.JobID != strconv.FormatInt(jobID, 10) {
			continue
		}
		if pod.IsKept() { // the job has run, and no manager will adopt it
			return true, nil
		}
		unknown = fmt.Errorf("the job's pod %s has yet to be adopted or removed", pod.Name)
		if pod.Terminating() || leases[pod.Manager].Holder == e.managerName {
			continue
		}
		err := e.cache.Client.InNamespace(pod.Namespace).Do(ctx, kubeapi.Request{Call: kubeapi.GetSecret, Name: pod.Name})
		if !apierrors.IsNotFound(err) {
			return err == nil, err
		}
	}
	if unknown == nil && (time.Since(since) < podcache.WatchLag || !e.cache.FreshFor(podcache.WatchLag)) {
		unknown = errors.New("the watch of pods may be behind")
	}
	if unknown == nil {
		unknown = e.undoHalfClaim(ctx, jobID)
	}
	return false, unknown
}

// journalRunningJob leaves the next manager an entry for a job that it is to adopt. If the pod is deleted before then, its Secret goes too,
// and only that entry can fail the job. It is only for a pod that any manager of this namespace would see.
func (p *placement) journalRunningJob() {
	e := p.executor
	if e.journal == nil || e.journal.Has(p.record.ID) || p.Namespace != e.settings.Namespace {
		return
	}
	failure := job.Failf(gitlab.SystemFailure, "the job's pod %s was deleted while the runner had no manager, as when nodes are drained. %s", p.Name, job.RetryAdvice)
	entry := journal.NewEntry(p.record).WithFailure(failure.WithCause(job.CauseDeleted))
	if err := e.journal.Add(entry); errors.Is(err, secretjournal.ErrClosed) { // a cell that was taken over does not wait long for its jobs
		e.clusters.unwritten.add(e.journalPlace(), []journal.Entry{entry})
	} else if err != nil {
		e.log.Debug("Job is not in the journal", "job", p.record.ID, "error", err)
	}
}

func newManagerName(owner job.Owner) string {
	return "berth-" + string(owner) + "-" + strings.ToLower(rand.Text()[:10])
}

// standaloneJournal is a journal whose Lease is no executor's.
type standaloneJournal struct {
	*secretjournal.Journal
	cache        *podcache.Cache
	releaseCache func()
	lease        *adoption.ManagerLease

	// takeoverMu lets one cell at a time use takeover.
	takeoverMu sync.Mutex
	takeover   *adoption.Takeover
}

// OpenJournal returns a journal in that namespace, for a manager that runs in a pod there and has its jobs elsewhere.
// It retries the API server's errors until ctx ends, since the last manager may have left jobs there.
func (c *Clusters) OpenJournal(ctx context.Context, namespace *config.Kubernetes, owner job.Owner, log *slog.Logger) (opened journal.Journal, err error) {
	target := kubeapi.AddressOf(namespace)
	target.Scope = kubeapi.LeasesOnly
	if _, err := c.dialer.Dial(target); err != nil { // the pod has no credentials
		return nil, err
	}
	mayPass := func(err error) bool {
		return kubeapi.IsServerError(err) && !errors.Is(err, podcache.ErrNoJournalAccess)
	}
	err = backoff.Retry(ctx, mayPass, func() (err error) {
		opened, err = c.openJournalOnce(ctx, target, owner, log)
		return err
	})
	return opened, err
}

func (c *Clusters) openJournalOnce(ctx context.Context, target kubeapi.Address, owner job.Owner, log *slog.Logger) (journal.Journal, error) {
	shared, release, err := c.acquireCache(ctx, target)
	if err != nil {
		return nil, err
	}
	// Under the runner's own name it would take the Leases of its Kubernetes cells, and not adopt their pods.
	owner = job.NewOwner(string(owner)+"/journal", 0)
	lease, err := adoption.StartLease(ctx, shared.pods, owner, newManagerName(owner))
	if err != nil {
		release()
		return nil, shared.pods.Client.WithLocation(err)
	}
	j := &standaloneJournal{cache: shared.pods, releaseCache: release, lease: lease}
	j.Journal = secretjournal.Open(secretjournal.Options{Cache: j.cache, Owner: owner, Lease: lease, HasQuota: func() bool { return true }, Log: log})
	j.takeover = adoption.NewTakeover(j.cache, owner, lease.Name(), 0, log)
	j.takeover.JournalNeeds = j.NeedsLease
	return j, nil
}

// Orphans implements journal.Journal. It first takes over the Leases of managers that have gone.
func (j *standaloneJournal) Orphans(ctx context.Context) []journal.Entry {
	j.takeoverMu.Lock()
	defer j.takeoverMu.Unlock()
	if j.cache.StaleError() == nil && j.lease.Check() == nil {
		j.ReadTakenOver(ctx, j.takeover.TakeLeases(ctx, 0, time.Now()))
	}
	return j.Journal.Orphans(ctx)
}

// Close implements journal.Journal.
func (j *standaloneJournal) Close() {
	defer j.releaseCache()
	j.Journal.Close()
	j.takeoverMu.Lock()
	defer j.takeoverMu.Unlock()
	j.takeover.ReleaseLeases(j.lease, false)
}
