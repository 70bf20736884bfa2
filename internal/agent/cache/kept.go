package cache

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/berth-ci/berth/internal/agent/archive"
	"github.com/berth-ci/berth/internal/job"
)

// These bound a keptStore.
const (
	maxKeptCaches = 32
	maxKeptBytes  = 20 << 30
	maxKeptAge    = 14 * 24 * time.Hour
)

const keptPrefix = "kept-"

// keptStore is a folder in which a host keeps something of each cache from one job to the next, in a folder for each object.
// It only saves time, so its errors are ignored. The bucket confirms each version, and what is damaged is not used.
type keptStore struct {
	// scope keeps apart the caches of different projects, and of protected and other jobs.
	scope string
	// open is nil if the host keeps nothing.
	open func() (*os.Root, error)
}

func newKeptStore(plan *job.Plan, open func() (*os.Root, error)) keptStore {
	return keptStore{scope: fmt.Sprintf("%q %d %t", plan.Record.URL, plan.Record.ConcurrentIDs.ProjectID, plan.Protected), open: open}
}

// ifOpen calls use with the store, unless that cannot be opened.
func (s keptStore) ifOpen(use func(store *os.Root)) {
	if s.open == nil {
		return
	}
	if store, err := s.open(); err == nil {
		defer store.Close()
		use(store)
	}
}

// folderOf returns the name of an object's folder in the store.
func (s keptStore) folderOf(location string) string {
	return fmt.Sprintf("%s%.16x", keptPrefix, sha256.Sum256([]byte(s.scope+" "+location)))
}

// evict removes the folders that are past the bounds, in any scope.
func evict(store *os.Root, now time.Time) {
	var folders []keptFolder
	for _, entry := range list(store, ".") {
		if !strings.HasPrefix(entry.Name(), keptPrefix) {
			continue
		}
		folder := keptFolder{name: entry.Name(), used: entry.ModTime()}
		for _, file := range list(store, entry.Name()) {
			folder.size += file.Size()
		}
		folders = append(folders, folder)
	}
	for _, name := range toEvict(folders, now) {
		_ = archive.RemoveTree(store, name)
	}
}

type keptFolder struct {
	name string
	used time.Time
	size int64
}

// toEvict returns the folders that do not fit the bounds, if the most recently used come first.
func toEvict(folders []keptFolder, now time.Time) (names []string) {
	slices.SortFunc(folders, func(a, b keptFolder) int { return b.used.Compare(a.used) })
	var count, total int64
	for _, folder := range folders {
		if count == maxKeptCaches || total+folder.size > maxKeptBytes || now.Sub(folder.used) > maxKeptAge {
			names = append(names, folder.name)
			continue
		}
		count++
		total += folder.size
	}
	return names
}

// list returns what can be read of a folder's entries.
func list(root *os.Root, name string) []fs.FileInfo {
	dir, err := root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer dir.Close()
	entries, _ := dir.Readdir(-1)
	return entries
}

// openRegular opens a file of a folder, or returns nil. A job may have put a FIFO in its place.
func openRegular(root *os.Root, folder, name string) (*os.File, fs.FileInfo) {
	file, err := root.OpenFile(path.Join(folder, name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, nil
	}
	return file, info
}
