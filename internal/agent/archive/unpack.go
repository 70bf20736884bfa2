package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	ownerAccess = 0o700
	// folderBits are restored on folders. Files get their permissions only: they
	// belong to whoever unpacks them, who must not become their set-user-id.
	folderBits = fs.ModePerm | fs.ModeSetgid | fs.ModeSticky
)

// Unpack extracts a zip, with deflate or zstd entries, or a tar with zstd. Each
// entry replaces whatever has its name, except that folders merge. Modes and
// times are restored, but not owners. A symbolic link may point anywhere; an
// entry that would land outside root, by its name or through a link, is an
// error. After an error, a cancel too, the new files are removed again. Those
// that took the place of others stay, and the error is then an ErrPartlyUnpacked.
// A damaged tar, or a zip that is cut off, replaces nothing.
func Unpack(ctx context.Context, root *os.Root, archive io.ReaderAt, size int64) error {
	return unpackAndVisit(ctx, root, archive, size, func(string) {})
}

// UnpackIndexed is Unpack, and then reads the files again for an index. That is nil if they cannot be read.
func UnpackIndexed(ctx context.Context, root *os.Root, archive io.ReaderAt, size int64) (Index, error) {
	var names []string
	if err := unpackAndVisit(ctx, root, archive, size, func(name string) { names = append(names, name) }); err != nil {
		return nil, err
	}
	index := Index{}
	if (Packing{Format: TarZstd, Index: index}).Pack(ctx, io.Discard, root, names) != nil {
		index = nil
	}
	return index, nil
}

// unpackAndVisit is Unpack. It calls visit with the name of each entry.
func unpackAndVisit(ctx context.Context, root *os.Root, archive io.ReaderAt, size int64, visit func(name string)) error {
	read, isTar, err := readerFor(archive)
	if err != nil {
		return err
	}
	return unpackWith(ctx, root, func(ctx context.Context, u *unpacker) error {
		if isTar {
			u.beforeReplacing = sync.OnceValue(func() error { return checkTar(ctx, archive, size) })
		}
		return read(archive, size, func(e entry) error {
			visit(e.name)
			return u.extract(ctx, e)
		})
	})
}

// An archiveReader calls visit for each entry of an archive.
type archiveReader func(archive io.ReaderAt, size int64, visit func(entry) error) error

// readerFor tells an archive's format by its first bytes.
func readerFor(archive io.ReaderAt) (_ archiveReader, isTar bool, _ error) {
	magic := make([]byte, len(zstdMagic))
	if _, err := archive.ReadAt(magic, 0); err != nil && !errors.Is(err, io.EOF) {
		return nil, false, fmt.Errorf("read the archive: %w", err)
	}
	if string(magic) == zstdMagic {
		return readTar, true, nil
	}
	return readZip, false, nil
}

// unpackWith calls extractAll with a new unpacker, and then finishes its work, or undoes that after an error.
func unpackWith(ctx context.Context, root *os.Root, extractAll func(context.Context, *unpacker) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	u := newUnpacker(root, startWriters(ctx, root, fail))
	err := extractAll(ctx, u)
	u.writers.wait()
	u.folder.close()
	err = cmp.Or(context.Cause(ctx), err)
	if err != nil {
		if left := u.changes.undo(root); left != nil {
			err = fmt.Errorf("%w; %w", err, left)
		}
	}
	return errors.Join(err, u.finishFolders())
}

// unpacker writes entries over what the project folder has.
type unpacker struct {
	root    *os.Root
	folder  *cursor
	copier  copier
	writers *writerPool
	// folders holds the modes and times that folders get last: a read-only one could not be
	// filled, and filling one changes its time. Their names lead through no link.
	folders map[string]folderState
	changes changes
	// beforeReplacing can refuse the removal of anything that was there before, which cannot be undone.
	beforeReplacing func() error
}

type folderState struct {
	mode     fs.FileMode
	modified time.Time // zero leaves the time alone
}

func newUnpacker(root *os.Root, writers *writerPool) *unpacker {
	u := &unpacker{
		root:            root,
		folder:          newCursor(root),
		copier:          newCopier(),
		writers:         writers,
		folders:         map[string]folderState{},
		changes:         changes{created: map[string]bool{}},
		beforeReplacing: func() error { return nil },
	}
	u.folder.beforeEntering = u.ensureFolder
	if info, err := root.Stat("."); err == nil {
		u.makeWritableForNow(".", info.Mode())
	}
	return u
}

// extract creates one entry in the project folder.
func (u *unpacker) extract(ctx context.Context, e entry) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	name := path.Clean(e.name)
	if !filepath.IsLocal(name) {
		return ErrOutside
	}
	if name == "." || !isStorable(e.mode) {
		return nil
	}
	dir, err := u.folder.open(path.Dir(name))
	if err != nil {
		return err
	}
	base := path.Base(name)
	switch {
	case e.hardLink:
		return u.hardLink(base, path.Clean(e.target))
	case e.mode.IsDir():
		if info, err := dir.Lstat(base); err != nil || !info.IsDir() {
			if err := u.makeFolder(base, ownerAccess); err != nil {
				return err
			}
		}
		u.folders[u.folder.realName(base)] = folderState{e.mode, e.modified}
		return nil
	case e.mode&fs.ModeSymlink != 0:
		return u.replace(base, func() error { return createLink(dir, base, e) })
	default:
		return u.writeFile(ctx, dir, base, e)
	}
}

// hardLink links a name in the cursor's folder to an earlier entry.
func (u *unpacker) hardLink(base, target string) error {
	source := newCursor(u.root)
	defer source.close()
	if _, _, err := source.locate(target); err != nil {
		return err
	}
	return u.replace(base, func() error { return u.root.Link(source.realName(path.Base(target)), u.folder.realName(base)) })
}

// writeFile creates a regular file, and writes or queues its content.
func (u *unpacker) writeFile(ctx context.Context, dir *os.Root, base string, e entry) error {
	var file *os.File
	err := u.replace(base, func() (err error) {
		file, err = createFile(dir, base)
		return err
	})
	if err != nil {
		return err
	}
	e.name = u.folder.realName(base)
	return u.writers.add(ctx, u.copier, emptyFile{entry: e, file: file})
}

// replace calls create for a name in the cursor's folder, and once more after clearing the name if that was taken.
func (u *unpacker) replace(base string, create func() error) error {
	name := u.folder.realName(base)
	err := create()
	if errors.Is(err, fs.ErrExist) {
		if !u.changes.isNew(name) {
			if err := u.beforeReplacing(); err != nil {
				return err
			}
			u.changes.replaced = cmp.Or(u.changes.replaced, name)
		}
		if err := u.remove(base); err != nil {
			return err
		}
		return create()
	}
	if err == nil {
		u.changes.noteCreated(name, false)
	}
	return err
}

// remove clears a name in the cursor's folder.
func (u *unpacker) remove(base string) error {
	dir := u.folder.top().dir
	name := u.folder.realName(base)
	info, err := dir.Lstat(base)
	if err != nil {
		return err
	}
	if info.IsDir() {
		maps.DeleteFunc(u.folders, func(other string, _ folderState) bool { return isWithin(name, other) })
		maps.DeleteFunc(u.changes.created, func(other string, _ bool) bool { return other != name && isWithin(name, other) })
		makeTreeWritable(dir, base)
	}
	if !info.Mode().IsRegular() {
		u.folder.forgetLinks()
	}
	return dir.RemoveAll(base)
}

// RemoveTree removes an entry of a folder with all that it holds, even where that is read-only.
func RemoveTree(parent *os.Root, base string) error {
	if parent.RemoveAll(base) == nil {
		return nil
	}
	makeTreeWritable(parent, base)
	return parent.RemoveAll(base)
}

// makeTreeWritable makes a tree removable if it can. The removal reports what is left.
func makeTreeWritable(parent *os.Root, base string) {
	_ = parent.Chmod(base, ownerAccess)
	dir, err := parent.OpenRoot(base + "/.")
	if err != nil {
		return
	}
	defer dir.Close()
	entries, _ := readDir(dir, ".")
	for _, e := range entries {
		if e.IsDir() {
			makeTreeWritable(dir, e.Name())
		}
	}
}

// ensureFolder makes sure that a name in the cursor's folder is a writable folder, or a link to a folder.
func (u *unpacker) ensureFolder(base string) error {
	info, err := u.folder.top().dir.Lstat(base)
	switch {
	case err != nil:
	case info.IsDir():
		u.makeWritableForNow(base, info.Mode())
	case info.Mode()&fs.ModeSymlink != 0:
		_, err = resolveLink(u.root, u.folder.realName(base))
	default:
		err = syscall.ENOTDIR
	}
	if isAbsent(err) {
		return u.makeFolder(base, fs.ModePerm)
	}
	return err
}

func (u *unpacker) makeFolder(base string, mode fs.FileMode) error {
	err := u.replace(base, func() error { return u.folder.top().dir.Mkdir(base, mode) })
	if err == nil {
		u.changes.noteCreated(u.folder.realName(base), true)
	}
	return err
}

// makeWritableForNow makes a folder writable until finishFolders. If it is another user's, it may be writable as it is.
func (u *unpacker) makeWritableForNow(base string, mode fs.FileMode) {
	if !makeWritable(u.folder.top().dir, base, mode) {
		return
	}
	name := u.folder.realName(base)
	if _, known := u.folders[name]; !known {
		u.folders[name] = folderState{mode: mode}
	}
}

// finishFolders gives the folders their modes and times. Children come first, since a parent's mode may deny access to them.
func (u *unpacker) finishFolders() error {
	folder := newCursor(u.root)
	defer folder.close()
	var first error
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(u.folders))) {
		err := u.folders[name].restore(folder, name)
		// A folder that another user made stays as it is.
		if first == nil && err != nil && !isAbsent(err) && !errors.Is(err, fs.ErrPermission) {
			first = fmt.Errorf("unpack %q: %w", name, err)
		}
	}
	return first
}

func (s folderState) restore(folder *cursor, name string) error {
	parent, err := folder.open(path.Dir(name))
	if err != nil {
		return err
	}
	if err := parent.Chtimes(path.Base(name), time.Time{}, s.modified); err != nil {
		return err
	}
	return parent.Chmod(path.Base(name), s.mode&folderBits)
}
