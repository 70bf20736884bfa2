package secretjournal

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/journal"
)

const (
	// maxSize bounds a Secret's entries together.
	maxSize = corev1.MaxSecretSize
	// maxSizeWithPayloads keeps the rest for entries without one, so that their jobs can at least be failed.
	maxSizeWithPayloads = maxSize * 3 / 4
	// maxEntrySize bounds what is read of one entry.
	maxEntrySize = 2 * gitlab.MaxPayload
)

// secretState is what one Secret should hold, and how much of that has been written. The journal's lock guards it.
type secretState struct {
	// name is that of both the Secret and its Lease.
	name string
	// leaseUID is empty for this manager's own Lease, whose UID can change.
	leaseUID types.UID
	entries  map[int64]*storedEntry
	// revision counts the changes of entries. tried is the last that a write was made for, and written the last that is stored.
	revision, tried, written int
	// err is that of the last write.
	err error
	// mayExist is false only while the cluster is known not to have the Secret.
	mayExist bool
}

type storedEntry struct {
	// data is the entry, compressed.
	data     []byte
	isOrphan bool
	// firstRevision is the first that had an entry for the job. It is 0 for one that was read from the cluster.
	firstRevision int
}

func newSecretState(name string) *secretState {
	return &secretState{name: name, entries: map[int64]*storedEntry{}}
}

// isStored reports whether a revision that had an entry for the job has been written.
func (s *secretState) isStored(jobID int64) bool {
	stored := s.entries[jobID]
	return stored != nil && stored.firstRevision <= s.written
}

// sizeWithout adds up the entries of all other jobs.
func (s *secretState) sizeWithout(jobID int64) (size int) {
	for other, stored := range s.entries {
		if other != jobID {
			size += len(stored.data)
		}
	}
	return size
}

// object returns the Secret, with one key for each job's id.
func (s *secretState) object(owner job.Owner, leaseUID types.UID) *corev1.Secret {
	data := map[string][]byte{}
	for jobID, stored := range s.entries {
		data[strconv.FormatInt(jobID, 10)] = stored.data
	}
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name:            s.name,
			Labels:          map[string]string{jobpod.OwnerLabel: string(owner)},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Name: s.name, UID: leaseUID}},
		},
		Data: data,
	}
}

// compressors are pooled, since each takes about 1 MiB.
var compressors = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

func compress(entry journal.Entry) []byte {
	var data bytes.Buffer
	compressor := compressors.Get().(*gzip.Writer)
	defer compressors.Put(compressor)
	compressor.Reset(&data)
	_ = entry.Encode(compressor) // writes to a buffer cannot fail
	_ = compressor.Close()
	return data.Bytes()
}

// DecodeEntry reads one value of a journal's Secret.
func DecodeEntry(data []byte) (journal.Entry, error) {
	decompressor, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return journal.Entry{}, err
	}
	encoded, err := io.ReadAll(io.LimitReader(decompressor, maxEntrySize+1))
	if err != nil {
		return journal.Entry{}, err
	}
	if len(encoded) > maxEntrySize {
		return journal.Entry{}, fmt.Errorf("the entry is over the limit of %d MiB", maxEntrySize>>20)
	}
	return journal.Decode(encoded)
}
