// Package secretjournal keeps a manager's journal in a Secret that has the name of its Lease.
//
// The manager that takes the Lease over can so read the Secret without listing any, and has its entries for as long as it holds that Lease.
// The Secret exists only while it has an entry. The Lease owns it, so a manager that deletes the Lease unread leaves no token behind.
package secretjournal

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/broadcast"
	"github.com/berth-ci/berth/internal/executor/kubernetes/adoption"
	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/journal"
	"github.com/berth-ci/berth/internal/logonce"
)

// Options say whose journal it is.
type Options struct {
	Cache *podcache.Cache
	Owner job.Owner
	Lease *adoption.ManagerLease
	// HasQuota reports whether one more Secret leaves room for a job's own. Otherwise a job could wait for the room that its entry takes.
	HasQuota func() bool
	Log      *slog.Logger
}

// Journal implements journal.Journal. One goroutine writes its Secrets, so the changes of many jobs share a request.
type Journal struct {
	options    Options
	stopWriter context.CancelFunc
	writer     sync.WaitGroup
	readErrors logonce.Problem

	mu sync.Mutex
	// secrets has this manager's own, and that of each Lease which it has taken over and read. The key is the Lease's name.
	secrets map[string]*secretState
	// changed is notified when there is something to write, and after each write.
	changed broadcast.Signal
	closed  bool
}

// Open returns an empty journal. It makes no call.
func Open(options Options) *Journal {
	own := newSecretState(options.Lease.Name())
	j := &Journal{
		options:    options,
		readErrors: logonce.Problem{Reminder: 5 * time.Minute},
		secrets:    map[string]*secretState{own.name: own},
	}
	ctx, stop := context.WithCancel(context.Background())
	j.stopWriter = stop
	j.writer.Go(func() { j.writeLoop(ctx) })
	return j
}

// secretOfLocked returns the Secret that has the job, or else this manager's own.
func (j *Journal) secretOfLocked(jobID int64) *secretState {
	for _, secret := range j.secrets {
		if secret.entries[jobID] != nil {
			return secret
		}
	}
	return j.secrets[j.options.Lease.Name()]
}

// Put implements journal.Journal. It returns the error of the first write that includes the entry.
func (j *Journal) Put(ctx context.Context, entry journal.Entry) error {
	secret, revision, err := j.set(entry)
	if err != nil {
		return err
	}
	return j.await(ctx, func() (bool, error) {
		if secret.written >= revision {
			return true, nil
		}
		return secret.tried >= revision, secret.err
	})
}

// Add is Put without the wait for the write, for an entry that is released at once. Close waits for it.
func (j *Journal) Add(entry journal.Entry) error {
	_, _, err := j.set(entry)
	j.Release(entry.Record.ID)
	return err
}

// ErrClosed refuses an entry that comes after Close.
var ErrClosed = errors.New("the journal is closed")

var errFull = errors.New("the journal's Secret is full")

// set puts the entry in a Secret's next revision. It leaves out a payload for which there is no room.
func (j *Journal) set(entry journal.Entry) (secret *secretState, revision int, err error) {
	jobID := entry.Record.ID
	data := compress(entry)

	j.mu.Lock()
	defer j.mu.Unlock()
	if j.closed {
		return nil, 0, ErrClosed
	}
	secret = j.secretOfLocked(jobID)
	others := secret.sizeWithout(jobID)
	if entry.Payload != nil && others+len(data) > maxSizeWithPayloads {
		data = compress(entry.WithoutLargePayload())
	}
	if others+len(data) > maxSize {
		return nil, 0, errFull
	}
	secret.revision++
	stored := &storedEntry{data: data, firstRevision: secret.revision}
	if earlier := secret.entries[jobID]; earlier != nil {
		stored.firstRevision = earlier.firstRevision
	}
	secret.entries[jobID] = stored
	j.changed.Notify()
	return secret, secret.revision, nil
}

// await waits until the check is done, and returns its error. It calls the check with the lock held.
func (j *Journal) await(ctx context.Context, check func() (done bool, err error)) error {
	for {
		j.mu.Lock()
		done, err := check()
		changed := j.changed.Next()
		j.mu.Unlock()
		if done {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Delete implements journal.Journal.
func (j *Journal) Delete(jobID int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if secret := j.secretOfLocked(jobID); secret.entries[jobID] != nil {
		delete(secret.entries, jobID)
		secret.revision++
		j.changed.Notify()
	}
}

// Release implements journal.Journal. Another manager gets the entry only with the Lease.
func (j *Journal) Release(jobID int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if stored := j.secretOfLocked(jobID).entries[jobID]; stored != nil {
		stored.isOrphan = true
	}
}

// Has reports whether the journal has an entry for the job.
func (j *Journal) Has(jobID int64) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.secretOfLocked(jobID).entries[jobID] != nil
}

// IsStored implements journal.Journal.
func (j *Journal) IsStored(jobID int64) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.secretOfLocked(jobID).isStored(jobID)
}

// HasRead reports whether the Secret of that Lease has been read, if there was one.
func (j *Journal) HasRead(lease string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.secrets[lease] != nil
}

// NeedsLease reports whether that Lease may lead to an entry, and so must not be deleted.
func (j *Journal) NeedsLease(lease string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	secret := j.secrets[lease]
	return secret == nil || len(secret.entries) > 0
}

// ConfirmLease implements journal.Journal.
func (j *Journal) ConfirmLease(ctx context.Context) error { return j.options.Lease.Confirm(ctx) }

// CanHandOver implements journal.Journal. It is false while the runner has a manager that would take the Lease and not read the Secret,
// as during a rollback to a release without journals.
func (j *Journal) CanHandOver() bool {
	cache := j.options.Cache
	for name, lease := range cache.LeasesOf(j.options.Owner) {
		if !lease.ReadsJournals && cache.IsAlive(name) {
			return false
		}
	}
	return true
}

// Close implements journal.Journal. It waits briefly for the last writes.
func (j *Journal) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), podcache.WatchLag)
	defer cancel()
	err := j.await(ctx, func() (bool, error) {
		j.closed = true
		return j.nextToWriteLocked() == nil || errors.Is(j.options.Lease.Check(), journal.ErrTakenOver), nil
	})
	if err != nil {
		j.options.Log.Warn("The journal's last changes could not be written")
	}
	j.stopWriter()
	j.writer.Wait()
}
