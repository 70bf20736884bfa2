package secretjournal

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/journal"
)

// maxWriteRate, in bytes a second, keeps a burst of waiting jobs from rewriting a full Secret without a pause.
const maxWriteRate = 2 << 20

// writeLoop brings the Secrets up to date, until ctx ends or the Lease is taken over.
func (j *Journal) writeLoop(ctx context.Context) {
	var pace backoff.Backoff
	for {
		var next *secretState
		err := j.await(ctx, func() (bool, error) {
			next = j.nextToWriteLocked()
			return next != nil, nil
		})
		if err != nil {
			return
		}
		size, err := j.writeLatest(ctx, next)
		switch {
		case err == nil:
			pace = backoff.Backoff{}
			backoff.Sleep(ctx, time.Duration(size)*time.Second/maxWriteRate)
		case errors.Is(err, journal.ErrTakenOver), !backoff.Sleep(ctx, pace.Next(err)):
			return
		}
	}
}

// nextToWriteLocked returns a Secret that has changed since it was written, or nil.
func (j *Journal) nextToWriteLocked() *secretState {
	for _, secret := range j.secrets {
		if secret.written < secret.revision {
			return secret
		}
	}
	return nil
}

// writeLatest makes one try at writing the Secret's current revision, and records the result. It returns the size of that revision.
func (j *Journal) writeLatest(ctx context.Context, secret *secretState) (size int, err error) {
	ownUID := j.options.Lease.UID()
	j.mu.Lock()
	revision := secret.revision
	mayExist := secret.mayExist
	size = secret.sizeWithout(0)
	object := secret.object(j.options.Owner, cmp.Or(secret.leaseUID, ownUID))
	j.mu.Unlock()

	mayExist, err = j.write(ctx, object, mayExist)

	j.mu.Lock()
	defer j.mu.Unlock()
	secret.mayExist = mayExist
	secret.tried = revision
	secret.err = err
	if err == nil {
		secret.written = revision
	}
	j.changed.Notify()
	return size, err
}

var errNoQuota = errors.New("the namespace's quota has no Secret to spare for the journal")

// write creates or updates the Secret, or deletes it if it is empty. It returns whether it may exist after that.
func (j *Journal) write(ctx context.Context, secret *corev1.Secret, mayExist bool) (bool, error) {
	client := j.options.Cache.Client
	isEmpty := len(secret.Data) == 0
	if isEmpty && !mayExist {
		return false, nil
	}
	if err := j.options.Lease.Check(); err != nil {
		return mayExist, err
	}
	if isEmpty {
		err := client.DeleteObject(ctx, kubeapi.DeleteJournal, secret.Name, "", 0)
		return err != nil, err
	}
	if mayExist {
		err := client.Do(ctx, kubeapi.Request{Call: kubeapi.UpdateJournal, Name: secret.Name, Body: secret})
		if !apierrors.IsNotFound(err) {
			return true, err
		}
	}
	if !j.options.HasQuota() {
		return false, errNoQuota
	}
	err := client.Do(ctx, kubeapi.Request{Call: kubeapi.CreateJournal, Body: secret})
	return !apierrors.IsForbidden(err), err
}
