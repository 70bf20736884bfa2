package archive

import (
	"context"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"

	"github.com/cespare/xxhash/v2"
)

// A Diff is how a selection differs from an Index.
type Diff struct {
	// Changed has the new and changed names, each with its size if it is a regular file.
	Changed map[string]int64
	// Touched has the folders and links of which only the time has changed. That happens without a job's doing.
	Touched map[string]bool
	// Removed has the names of the index that the selection lacks.
	Removed map[string]bool
}

// IsEmpty reports whether nothing has changed that is worth saving.
func (d Diff) IsEmpty() bool { return len(d.Changed) == 0 && len(d.Removed) == 0 }

// SharedMode returns a mode that gives the owner's permissions to everyone.
func SharedMode(mode fs.FileMode) fs.FileMode {
	owner := mode.Perm() >> 6
	return mode | owner<<3 | owner
}

// Diff compares the named files with the index. It reads a file only if nothing else tells, and then notes in the index that it is the same.
// With sharedModes, a mode that has become its SharedMode is no change.
func (x Index) Diff(ctx context.Context, root *os.Root, names []string, sharedModes bool) (Diff, error) {
	defer x.forgetRecentChanges(time.Now())
	folder := newCursor(root)
	defer folder.close()
	files := comparer{copier: newCopier(), sharedModes: sharedModes}
	diff := Diff{Changed: map[string]int64{}, Touched: map[string]bool{}, Removed: map[string]bool{}}
	for name := range x {
		diff.Removed[name] = true
	}
	for _, name := range names {
		if err := ctx.Err(); err != nil {
			return Diff{}, err
		}
		dir, info, err := folder.locate(name)
		if err != nil {
			if isAbsent(err) {
				continue
			}
			return Diff{}, err
		}
		delete(diff.Removed, name)
		state := x[name]
		switch {
		case state == nil || !files.isSame(ctx, dir, path.Base(name), info, state):
			diff.Changed[name] = newFileState(entry{mode: info.Mode(), size: info.Size()}).Size
		case info.ModTime().Unix() != state.Modified:
			diff.Touched[name] = true
		}
	}
	return diff, nil
}

// A comparer compares files with their states in an Index.
type comparer struct {
	copier
	sharedModes bool
}

// isSame reports whether a file equals its state, leaving aside the time of a folder or a link. One that cannot be read does not.
func (c comparer) isSame(ctx context.Context, dir *os.Root, base string, info fs.FileInfo, state *FileState) bool {
	mode := restoredMode(info.Mode())
	isShared := c.sharedModes && mode == SharedMode(state.Mode)
	switch {
	case mode != state.Mode && !isShared:
		return false
	case mode.IsDir():
		return true
	case mode == fs.ModeSymlink:
		target, err := dir.Readlink(base)
		return err == nil && target == state.Target
	case info.Size() != state.Size || info.ModTime().Unix() != state.Modified:
		return false
	}
	if inode := inodeOf(info); inode.number == state.Inode && inode.changed == state.Changed {
		return true
	}
	if sum, err := c.sum(ctx, dir, base); err != nil || sum != state.Sum {
		return false
	}
	state.setFile(info)
	return true
}

func (c comparer) sum(ctx context.Context, dir *os.Root, base string) (uint64, error) {
	file, err := dir.OpenFile(base, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	hash := xxhash.New()
	_, err = c.copy(ctx, hash, file)
	return hash.Sum64(), err
}
