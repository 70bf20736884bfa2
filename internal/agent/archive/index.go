package archive

import (
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"
)

// An Index lists an archive's entries by their clean names. It tells later which of their files are still the same.
type Index map[string]*FileState

// FileState is an entry of an archive, and the file that was last known to equal it.
type FileState struct {
	// Mode has only the bits that are restored.
	Mode fs.FileMode
	// Modified is in seconds, as in an archive.
	Modified int64
	// Size and Sum are a regular file's. Sum is the XXH64 of its content.
	Size int64
	Sum  uint64
	// Target is a link's.
	Target string

	// Inode and Changed, the ctime in nanoseconds, show without a read that the content is the same. No program can set either.
	// Changed is 0 if the content must be read.
	Inode   uint64
	Changed int64
}

func newFileState(e entry) *FileState {
	state := &FileState{Mode: restoredMode(e.mode), Modified: e.modified.Unix(), Target: e.target}
	if e.mode.IsRegular() {
		state.Size = e.size
	}
	return state
}

// restoredMode returns the mode that a file has once it has been packed and unpacked.
func restoredMode(mode fs.FileMode) fs.FileMode {
	switch {
	case mode.IsDir():
		return fs.ModeDir | mode&folderBits
	case mode&fs.ModeSymlink != 0:
		return fs.ModeSymlink
	}
	return mode.Type() | mode.Perm()
}

func (s *FileState) entry(name string) entry {
	return entry{name: name, mode: s.Mode, modified: time.Unix(s.Modified, 0), size: s.Size, target: s.Target}
}

// setFile records a file that is known to equal the entry.
func (s *FileState) setFile(info fs.FileInfo) {
	inode := inodeOf(info)
	s.Inode = inode.number
	s.Changed = inode.changed
}

// A file system's clock moves in ticks, and a change within the tick of the last one leaves the ctime as it was.
const (
	usualTick  = 20 * time.Millisecond
	coarseTick = 2 * time.Second // where times are in whole seconds
)

// forgetRecentChanges drops each ctime that a change made from now on might leave the same. Git calls such a file racily clean.
func (x Index) forgetRecentChanges(now time.Time) {
	for _, state := range x {
		tick := usualTick
		if state.Changed%int64(time.Second) == 0 {
			tick = coarseTick
		}
		if state.Changed > now.Add(-tick).UnixNano() {
			state.Changed = 0
		}
	}
}

// IsTree reports whether no entry lies below a file or a link. A path that is spelled out through a link can lead to one that does.
func (x Index) IsTree() bool {
	for name := range x {
		if parent, found := closestParent(x, name); found && !x[parent].Mode.IsDir() {
			return false
		}
	}
	return true
}

// names returns the entries' names, with each folder before what it holds.
func (x Index) names() []string { return slices.Sorted(maps.Keys(x)) }

// closestParent returns the deepest of the folders above a clean name that is a key of names.
func closestParent[T any](names map[string]T, name string) (parent string, found bool) {
	for !found {
		slash := strings.LastIndexByte(name, '/')
		if slash < 0 {
			return "", false
		}
		name = name[:slash]
		_, found = names[name]
	}
	return name, true
}

// inode is what only the system's own stat has.
type inode struct {
	number, links uint64
	changed       int64
}
