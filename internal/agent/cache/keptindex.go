package cache

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"io"
	"os"
	"path"
	"time"

	"github.com/berth-ci/berth/internal/agent/archive"
)

// indexName changes with the format of keptIndex. A release that finds no index of its own unpacks the cache.
const indexName = "index-2"

// keptIndex tells the next job in a project folder which of the files there are those of a base.
type keptIndex struct {
	Base  version
	Files archive.Index
	// Image and User are the build container's. The files may now belong to its user, so only a job with the same can have them.
	Image, User string
}

// encode returns the index as a gob, followed by its checksum. Without that, damage could give a restored folder another mode or time.
func (k keptIndex) encode() []byte {
	var encoded bytes.Buffer
	_ = gob.NewEncoder(&encoded).Encode(k) // what it leaves after an error cannot be decoded
	sum := sha256.Sum256(encoded.Bytes())
	return append(encoded.Bytes(), sum[:]...)
}

// decodeIndex returns the zero value for an index that is damaged.
func decodeIndex(data []byte) (kept keptIndex) {
	encoded := data[:max(len(data)-sha256.Size, 0)]
	sum := sha256.Sum256(encoded)
	if !bytes.HasSuffix(data, sum[:]) || gob.NewDecoder(bytes.NewReader(encoded)).Decode(&kept) != nil || kept.Files == nil {
		return keptIndex{}
	}
	return kept
}

// indexStore has the keptIndexes of one project folder.
type indexStore struct{ keptStore }

// read returns an object's index, or the zero value.
func (s indexStore) read(location string) (kept keptIndex) {
	folder := s.folderOf(location)
	s.ifOpen(func(store *os.Root) {
		file, info := openRegular(store, folder, indexName)
		if file == nil {
			return
		}
		defer file.Close()
		if info.Size() > maxListSize {
			return
		}
		data := make([]byte, info.Size())
		if _, err := io.ReadFull(file, data); err == nil {
			kept = decodeIndex(data)
		}
	})
	return kept
}

// write replaces an object's index.
func (s indexStore) write(location string, kept keptIndex) {
	folder := s.folderOf(location)
	s.ifOpen(func(store *os.Root) {
		_ = archive.RemoveTree(store, folder)
		_ = store.Mkdir(folder, 0o777)
		if file, err := store.OpenFile(path.Join(folder, indexName), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err == nil {
			_, _ = file.Write(kept.encode())
			_ = file.Close()
		}
		evict(store, time.Now())
	})
}
