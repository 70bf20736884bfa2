package cache

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// For an archive to be kept, a tenth of the disk must be free, within these bounds, and the archive's size twice over.
	leastFreeBytes  = 1 << 30
	enoughFreeBytes = 20 << 30

	unfinishedPrefix = "unfinished-"
	// maxUnfinishedAge is when a file that nobody writes to is taken for that of a job that was killed.
	maxUnfinishedAge = time.Hour
)

// A part is one of the two objects of a key.
type part string

const (
	basePart  part = "base-"
	deltaPart part = "delta-"
)

// archiveStore has the archives that a host's jobs have last downloaded or uploaded. Those jobs may use it at the same time.
// An archive's name has its part and its ID, and its time is when it was written to the bucket.
type archiveStore struct{ keptStore }

var errNotKept = errors.New("the host has not kept the archive")

// openArchive returns the kept archive of an object's part, or nil.
func (s archiveStore) openArchive(location string, of part) (file *os.File, kept version) {
	folder := s.folderOf(location)
	s.ifOpen(func(store *os.Root) {
		for _, entry := range list(store, folder) {
			encoded, isPart := strings.CutPrefix(entry.Name(), string(of))
			id, err := base64.RawURLEncoding.DecodeString(encoded)
			if !isPart || err != nil {
				continue
			}
			if opened, info := openRegular(store, folder, entry.Name()); opened != nil {
				file, kept = opened, version{ID: string(id), Size: info.Size(), Written: info.ModTime()}
				_ = store.Chtimes(folder, time.Time{}, time.Now()) // for evict
				return
			}
		}
	})
	return file, kept
}

// newFile returns a file that keep can take. It returns false if the host keeps no archives.
func (s archiveStore) newFile() (file tempFile, ok bool) {
	s.ifOpen(func(store *os.Root) {
		name := unfinishedPrefix + rand.Text()
		if opened, err := store.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666); err == nil {
			file, ok = tempFile{opened, name}, true
		}
	})
	return file, ok
}

// discard closes a file, and removes it unless it has been kept.
func (s archiveStore) discard(file tempFile) {
	_ = file.Close()
	s.ifOpen(func(store *os.Root) { _ = store.Remove(file.name) })
}

// keep makes a file the archive of an object's part, if there is room. It removes the one before in any case.
func (s archiveStore) keep(location string, of part, kept version, file tempFile) {
	folder := s.folderOf(location)
	s.ifOpen(func(store *os.Root) {
		for _, entry := range list(store, folder) {
			if strings.HasPrefix(entry.Name(), string(of)) {
				_ = store.RemoveAll(path.Join(folder, entry.Name()))
			}
		}
		if kept.ID != "" && hasRoomFor(kept.Size, file.File) {
			_ = store.Mkdir(folder, 0o777)
			_ = store.Chtimes(file.name, time.Time{}, kept.Written)
			_ = store.Rename(file.name, path.Join(folder, string(of)+base64.RawURLEncoding.EncodeToString([]byte(kept.ID))))
		}
		evict(store, time.Now())
		for _, entry := range list(store, ".") {
			if strings.HasPrefix(entry.Name(), unfinishedPrefix) && time.Since(entry.ModTime()) > maxUnfinishedAge {
				_ = store.Remove(entry.Name())
			}
		}
	})
}

func hasRoomFor(size int64, onDisk *os.File) bool {
	var disk unix.Statfs_t
	if size > maxKeptBytes || unix.Fstatfs(int(onDisk.Fd()), &disk) != nil {
		return false
	}
	blockSize := uint64(disk.Bsize)
	reserve := min(max(disk.Blocks*blockSize/10, leastFreeBytes), enoughFreeBytes)
	return disk.Bavail*blockSize >= reserve+2*uint64(size)
}

// A tempFile is an open file. Its name in the archiveStore is empty if it is not there.
type tempFile struct {
	*os.File
	name string
}
