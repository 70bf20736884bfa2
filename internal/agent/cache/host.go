package cache

import (
	"bufio"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-ci/berth/internal/agent/archive"
	"github.com/berth-ci/berth/internal/job"
)

// These bound what a host keeps beside one project folder.
const (
	maxKeptCaches = 8
	maxKeptBytes  = 10 << 30
	maxKeptAge    = 14 * 24 * time.Hour
	// minFreeBytes must be free, and the archive's size twice over, for an archive to be kept.
	minFreeBytes = 1 << 30
)

const (
	keptPrefix = "kept-"
	// indexName changes with the format of keptCache. A release that finds no index of its own downloads the cache.
	indexName = "index-1"
)

// keptCache is what a job leaves about an object for the next job in its folder. The archives are beside it, if there was room.
// None of it is relied on: the bucket confirms the IDs, and each file is checked before it is used.
type keptCache struct {
	Base    version
	DeltaID string
	// Files is the base's index.
	Files archive.Index
}

// hostStore keeps caches in the work folder from one job to the next, each in a folder of its own. It is only there to save time, so it ignores errors.
type hostStore struct {
	// scope keeps apart the caches of different projects, and of protected and other jobs. It is empty if nothing is kept.
	scope    string
	openWork func() (*os.Root, error)
}

func newHostStore(plan *job.Plan, openWork func() (*os.Root, error)) hostStore {
	h := hostStore{openWork: openWork}
	if plan.KeepsProjectDir {
		h.scope = fmt.Sprintf("%q %d %t", plan.Record.URL, plan.Record.ConcurrentIDs.ProjectID, plan.Protected)
	}
	return h
}

func shortHash(text string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(text))) }

func (h hostStore) folderOf(location string) string {
	return keptPrefix + shortHash(h.scope+" "+location)
}

var errNotKept = errors.New("the host has not kept the archive")

// open opens a regular file of an object's folder, and returns its size too.
func (h hostStore) open(location, name string) (*os.File, int64, error) {
	if h.scope == "" {
		return nil, 0, errNotKept
	}
	work, err := h.openWork()
	if err != nil {
		return nil, 0, errNotKept
	}
	defer work.Close()
	file, err := work.OpenFile(path.Join(h.folderOf(location), name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, 0, errNotKept
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, 0, errNotKept
	}
	return file, info.Size(), nil
}

// read returns what an earlier job has left about an object, or the zero value.
func (h hostStore) read(location string) keptCache {
	file, _, err := h.open(location, indexName)
	if err != nil {
		return keptCache{}
	}
	defer file.Close()
	var kept keptCache
	if gob.NewDecoder(bufio.NewReader(file)).Decode(&kept) != nil || kept.Files == nil {
		return keptCache{}
	}
	return kept
}

// openArchive opens the object's base or delta with that ID. Its only error is errNotKept.
func (h hostStore) openArchive(location, id string) (*os.File, int64, error) {
	return h.open(location, shortHash(id))
}

// keepArchive moves a temporary file to the object's folder, if there is room.
func (h hostStore) keepArchive(location string, of version, file tempFile) {
	if h.scope == "" || of.ID == "" || !hasRoomFor(of.Size, file.File) {
		return
	}
	work, err := h.openWork()
	if err != nil {
		return
	}
	defer work.Close()
	if work.MkdirAll(h.folderOf(location), 0o777) == nil {
		_ = work.Rename(file.name, path.Join(h.folderOf(location), shortHash(of.ID)))
	}
}

func hasRoomFor(size int64, onDisk *os.File) bool {
	var disk unix.Statfs_t
	if size > maxKeptBytes || unix.Fstatfs(int(onDisk.Fd()), &disk) != nil {
		return false
	}
	return disk.Bavail*uint64(disk.Bsize) >= uint64(minFreeBytes+2*size)
}

// write replaces an object's index, and removes the archives that it does not name. An index that is cut off cannot be read.
func (h hostStore) write(location string, kept keptCache) {
	work, err := h.openWork()
	if err != nil {
		return
	}
	defer work.Close()
	folder := h.folderOf(location)
	_ = work.MkdirAll(folder, 0o777)
	for _, entry := range list(work, folder) {
		if name := entry.Name(); name != shortHash(kept.Base.ID) && name != shortHash(kept.DeltaID) {
			_ = work.RemoveAll(path.Join(folder, name))
		}
	}
	if file, err := work.OpenFile(path.Join(folder, indexName), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err == nil {
		defer file.Close()
		_ = gob.NewEncoder(file).Encode(kept)
	}
}

// evict removes the caches that are past the bounds, in any scope.
func (h hostStore) evict(now time.Time) {
	work, err := h.openWork()
	if err != nil {
		return
	}
	defer work.Close()
	var folders []keptFolder
	for _, entry := range list(work, ".") {
		if !strings.HasPrefix(entry.Name(), keptPrefix) {
			continue
		}
		folder := keptFolder{name: entry.Name(), used: entry.ModTime()}
		for _, file := range list(work, entry.Name()) {
			folder.size += file.Size()
		}
		folders = append(folders, folder)
	}
	for _, name := range toEvict(folders, now) {
		_ = archive.RemoveTree(work, name)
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
