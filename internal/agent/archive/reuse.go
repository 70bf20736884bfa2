package archive

import (
	"context"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"
)

// SetAside moves the files that an index lists from the project to an empty staging folder, before a checkout would remove them.
// Their folders move whole, so Prune must follow. What cannot be moved stays where it is.
func SetAside(project, staging *os.Root, index Index) {
	source := newCursor(project)
	defer source.close()
	target := newStagingCursor(staging)
	defer target.close()
	for _, name := range index.names() {
		_, movesWithParent := closestParent(index, name)
		if movesWithParent || strings.Contains("/"+name+"/", "/.git/") { // the checkout needs its repository
			continue
		}
		from, info, err := source.locate(name)
		if err != nil {
			continue
		}
		if info.IsDir() { // moving a folder changes its ".."
			makeWritable(from, path.Base(name), info.Mode())
		}
		if to, err := target.open(path.Dir(name)); err == nil {
			_ = renameNew(from, to, path.Base(name))
		}
	}
}

// Prune removes from a staging folder all but the files that are exactly as UnpackToStaging would extract them, and returns the names that are left.
// The index has the entries that are wanted.
func Prune(ctx context.Context, staging *os.Root, index Index) (intact map[string]bool, err error) {
	defer index.forgetRecentChanges(time.Now())
	p := pruner{comparer: comparer{copier: newCopier()}, folder: newCursor(staging), index: index, intact: map[string]bool{}}
	defer p.folder.close()
	_, err = p.pruneFolder(ctx, ".")
	return p.intact, err
}

// pruner is the state of one Prune.
type pruner struct {
	comparer
	folder *cursor
	index  Index
	intact map[string]bool
}

// pruneFolder reports whether anything is left in the folder.
func (p pruner) pruneFolder(ctx context.Context, name string) (anyLeft bool, err error) {
	dir, err := p.folder.open(name)
	if err != nil {
		return false, err
	}
	entries, err := readDir(dir, ".")
	if err != nil {
		return false, err
	}
	for _, e := range entries {
		stays, err := p.pruneEntry(ctx, path.Join(name, e.Name()), e)
		if err != nil {
			return false, err
		}
		anyLeft = anyLeft || stays
	}
	return anyLeft, ctx.Err()
}

func (p pruner) pruneEntry(ctx context.Context, name string, e fs.DirEntry) (stays bool, err error) {
	info, err := e.Info()
	if err != nil {
		return false, err
	}
	dir, err := p.folder.open(path.Dir(name))
	if err != nil {
		return false, err
	}
	state := p.index[name]
	isIntact := state != nil && p.isIntact(ctx, dir, e.Name(), info, state)
	if isIntact {
		p.intact[name] = true
	}
	stays = isIntact
	if info.IsDir() {
		makeWritable(dir, e.Name(), info.Mode())
		anyLeft, err := p.pruneFolder(ctx, name)
		if err != nil {
			return false, err
		}
		stays = isIntact || anyLeft
	}
	if stays {
		return true, nil
	}
	if dir, err = p.folder.open(path.Dir(name)); err != nil {
		return false, err
	}
	return false, dir.Remove(e.Name())
}

// isIntact reports whether a file can stand for a newly extracted one. It drops the fraction of a second that an archive would.
func (p pruner) isIntact(ctx context.Context, dir *os.Root, base string, info fs.FileInfo, state *FileState) bool {
	modified := time.Unix(state.Modified, 0)
	switch inode := inodeOf(info); {
	case info.IsDir():
		return state.Mode.IsDir()
	case info.Mode().IsRegular() && (info.Mode() != state.Mode || inode.number != state.Inode || inode.links != 1):
		return false
	case !p.isSame(ctx, dir, base, info, state):
		return false
	case info.ModTime().Equal(modified):
		return true
	}
	return setTimeNoFollow(dir, base, modified) == nil
}
