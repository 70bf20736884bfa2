package archive

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
)

// ErrNotATree is the cause when UnpackToStaging meets a hard link, two entries of one name, or an entry below a link.
// What those mean can depend on the project's files, so only Unpack can extract such an archive.
var ErrNotATree = errors.New("the archive is not a plain tree of files")

// UnpackToStaging extracts an archive into a staging folder, from which MoveIn takes it to the project. It reads a tar from start to end, once.
//
// The index lists every entry, even those for which skip returns true and which are not extracted.
// After an error, the folder is of no use.
func UnpackToStaging(ctx context.Context, staging *os.Root, archive io.ReaderAt, size int64, skip func(name string) bool) (Index, error) {
	read, _, err := readerFor(archive)
	if err != nil {
		return nil, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	s := &stager{folder: newStagingCursor(staging), copier: newCopier(), writers: startWriters(ctx, staging, fail), index: Index{}, skip: skip}
	err = read(archive, size, func(e entry) error { return s.extract(ctx, e) })
	s.writers.wait()
	s.folder.close()
	if err := cmp.Or(context.Cause(ctx), err); err != nil {
		return nil, err
	}
	return s.index, nil
}

// stager is the state of one UnpackToStaging. Folders stay writable, since MoveIn gives them their modes and times.
type stager struct {
	folder  *cursor
	copier  copier
	writers *writerPool
	index   Index
	skip    func(name string) bool
}

func (s *stager) extract(ctx context.Context, e entry) error {
	e.name = path.Clean(e.name)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case !filepath.IsLocal(e.name):
		return ErrOutside
	case e.hardLink || s.index[e.name] != nil:
		return ErrNotATree
	case e.name == "." || !isStorable(e.mode):
		return nil
	}
	state := newFileState(e)
	s.index[e.name] = state
	if s.skip(e.name) {
		return nil
	}
	err := s.create(ctx, e, state)
	if errors.Is(err, fs.ErrExist) {
		return ErrNotATree
	}
	return err
}

func (s *stager) create(ctx context.Context, e entry, state *FileState) error {
	dir, err := s.folder.open(path.Dir(e.name))
	if err != nil {
		return err
	}
	base := path.Base(e.name)
	switch {
	case e.mode.IsDir():
		return ensureStagedFolder(dir, base, ownerAccess)
	case e.mode&fs.ModeSymlink != 0:
		return createLink(dir, base, e)
	}
	file, err := createFile(dir, base)
	if err != nil {
		return err
	}
	return s.writers.add(ctx, s.copier, emptyFile{entry: e, file: file, state: state})
}

// newStagingCursor returns a cursor that makes the folders on its way, and follows no link.
func newStagingCursor(staging *os.Root) *cursor {
	folder := newCursor(staging)
	folder.beforeEntering = func(base string) error { return ensureStagedFolder(folder.top().dir, base, fs.ModePerm) }
	return folder
}

// ensureStagedFolder makes sure that a name in dir is a folder.
func ensureStagedFolder(dir *os.Root, base string, mode fs.FileMode) error {
	info, err := dir.Lstat(base)
	switch {
	case err != nil:
		return dir.Mkdir(base, mode)
	case !info.IsDir():
		return ErrNotATree
	}
	return nil
}
