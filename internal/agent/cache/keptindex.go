package cache

import (
	"bufio"
	"encoding/gob"
	"os"
	"path"
	"time"

	"github.com/berth-ci/berth/internal/agent/archive"
)

// indexName changes with the format of keptIndex. A release that finds no index of its own unpacks the cache.
const indexName = "index-1"

// keptIndex tells the next job in a project folder which of the files there are those of a base.
type keptIndex struct {
	Base  version
	Files archive.Index
	// Image and User are the build container's. The files may now belong to its user, so only a job with the same can have them.
	Image, User string
}

// indexStore has the keptIndexes of one project folder.
type indexStore struct{ keptStore }

// read returns an object's index, or the zero value.
func (s indexStore) read(location string) (kept keptIndex) {
	folder := s.folderOf(location)
	s.ifOpen(func(store *os.Root) {
		file, _ := openRegular(store, folder, indexName)
		if file == nil {
			return
		}
		defer file.Close()
		if gob.NewDecoder(bufio.NewReader(file)).Decode(&kept) != nil || kept.Files == nil {
			kept = keptIndex{}
		}
	})
	return kept
}

// write replaces an object's index. One that is cut off cannot be read.
func (s indexStore) write(location string, kept keptIndex) {
	folder := s.folderOf(location)
	s.ifOpen(func(store *os.Root) {
		_ = archive.RemoveTree(store, folder)
		_ = store.Mkdir(folder, 0o777)
		if file, err := store.OpenFile(path.Join(folder, indexName), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err == nil {
			_ = gob.NewEncoder(file).Encode(kept)
			_ = file.Close()
		}
		evict(store, time.Now())
	})
}
