package secretjournal

import (
	"context"
	"maps"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
	"github.com/berth-ci/berth/internal/journal"
)

// ReadTakenOver reads the Secret of each Lease that this manager has taken over, once. One goroutine at a time calls it.
func (j *Journal) ReadTakenOver(ctx context.Context, leases podcache.Leases) {
	for name, lease := range leases {
		if lease.Holder != j.options.Lease.Name() || j.HasRead(name) {
			continue
		}
		err := j.read(ctx, name, lease)
		if err != nil && ctx.Err() == nil && j.readErrors.Occurred("") {
			j.options.Log.Warn("Another manager's journal could not be read yet", "error", err)
		}
	}

	j.mu.Lock()
	defer j.mu.Unlock()
	maps.DeleteFunc(j.secrets, func(name string, secret *secretState) bool {
		_, hasLease := leases[name]
		return !hasLease && len(secret.entries) == 0 && name != j.options.Lease.Name()
	})
}

// read adds the Secret of another manager's Lease to the journal, with all of its entries as orphans.
func (j *Journal) read(ctx context.Context, name string, lease podcache.Lease) error {
	secret := newSecretState(name)
	secret.leaseUID = lease.UID
	if lease.ReadsJournals { // any other manager writes none either
		var object corev1.Secret
		err := j.options.Cache.Client.Do(ctx, kubeapi.Request{Call: kubeapi.GetJournal, Name: name, Into: &object})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		secret.mayExist = err == nil
		for key, data := range object.Data {
			if jobID, err := strconv.ParseInt(key, 10, 64); err == nil {
				secret.entries[jobID] = &storedEntry{data: data, isOrphan: true}
			}
		}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.secrets[name] = secret
	return nil
}

// Orphans implements journal.Journal. It returns what ReadTakenOver has found or Release has freed, and deletes the entries that are damaged.
func (j *Journal) Orphans(context.Context) (orphans []journal.Entry) {
	if j.options.Lease.Check() != nil {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, secret := range j.secrets {
		for jobID, stored := range secret.entries {
			if !stored.isOrphan {
				continue
			}
			stored.isOrphan = false
			entry, err := DecodeEntry(stored.data)
			if err == nil {
				err = entry.CheckJob(jobID)
			}
			if err == nil {
				orphans = append(orphans, entry)
				continue
			}
			j.options.Log.Error("Removing a damaged entry from the journal", "job", jobID, "error", err)
			delete(secret.entries, jobID)
			secret.revision++
			j.changed.Notify()
		}
	}
	return orphans
}

// Unwritten returns the entries that no write is known to have stored, as after the Lease was taken over. It is for a journal that is closed.
// Such an entry may have the only copy of its job's token. It leaves out a job that could run and was not released: its manager still has that.
func (j *Journal) Unwritten() (entries []journal.Entry) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, secret := range j.secrets {
		for jobID, stored := range secret.entries {
			if secret.isStored(jobID) {
				continue
			}
			entry, err := DecodeEntry(stored.data)
			if err == nil && (stored.isOrphan || entry.Failure != nil) {
				entries = append(entries, entry)
			}
		}
	}
	return entries
}
