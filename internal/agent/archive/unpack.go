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
	"strings"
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
// error. After an error the earlier entries stay, but no partly written file.
func Unpack(ctx context.Context, root *os.Root, archive io.ReaderAt, size int64) (Fingerprint, error) {
	magic := make([]byte, len(zstdMagic))
	if _, err := archive.ReadAt(magic, 0); err != nil && !errors.Is(err, io.EOF) {
		return Fingerprint{}, fmt.Errorf("read the archive: %w", err)
	}
	read := readZip
	if string(magic) == zstdMagic {
		read = readTar
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	u := unpacker{root: root, folder: cursor{root: root}, copier: newCopier(), fillers: startFillers(ctx, root, fail), folders: map[string]folderState{}}
	defer u.folder.close()
	err := read(archive, size, func(e entry) error { return u.place(ctx, e) })
	u.fillers.wait()
	return u.written, errors.Join(cmp.Or(context.Cause(ctx), err), u.finishFolders())
}

type unpacker struct {
	root    *os.Root
	folder  cursor
	copier  copier
	fillers *fillers
	// folders get their modes and times last: a read-only one could not be
	// filled, and filling one changes its time.
	folders map[string]folderState
	written Fingerprint
}

type folderState struct {
	mode     fs.FileMode
	modified time.Time // zero leaves the time alone
}

func (u *unpacker) place(ctx context.Context, e entry) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	name := path.Clean(e.name)
	if !filepath.IsLocal(name) {
		return ErrOutside
	}
	if name == "." || !storable(e.mode) {
		return nil
	}
	dir, err := u.enter(path.Dir(name))
	if err != nil {
		return err
	}
	u.written.add(e)
	switch base := path.Base(name); {
	case e.hardLink:
		return u.replace(name, func() error { return u.root.Link(e.target, name) })
	case e.mode.IsDir():
		if info, err := dir.Lstat(base); err != nil || !info.IsDir() {
			if err := u.replace(name, func() error { return dir.Mkdir(base, ownerAccess) }); err != nil {
				return err
			}
		}
		u.folders[name] = folderState{e.mode, e.modified}
		return nil
	case e.mode&fs.ModeSymlink != 0:
		return u.replace(name, func() error { return dir.Symlink(e.target, base) })
	default:
		return u.writeFile(ctx, dir, name, e)
	}
}

// writeFile always makes a new file, so it never writes through a link of either kind.
func (u *unpacker) writeFile(ctx context.Context, dir *os.Root, name string, e entry) error {
	base := path.Base(name)
	var file *os.File
	err := u.replace(name, func() (err error) {
		// O_NONBLOCK means nothing for a file, but saves os four calls to set and clear it.
		file, err = dir.OpenFile(base, os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_NONBLOCK, 0o600)
		return err
	})
	if err != nil {
		return err
	}
	if e.name = name; e.inStream {
		return u.fillers.fill(ctx, u.copier, blank{e, file})
	}
	u.fillers.blanks <- blank{e, file}
	return nil
}

// replace calls create, and once more after clearing the name if that was taken.
// The cursor must be at the name's folder.
func (u *unpacker) replace(name string, create func() error) error {
	if err := create(); !errors.Is(err, fs.ErrExist) {
		return err
	}
	dir, base := u.folder.dir, path.Base(name)
	info, err := dir.Lstat(base)
	if err != nil {
		return err
	}
	if info.IsDir() {
		maps.DeleteFunc(u.folders, func(folder string, _ folderState) bool {
			return folder == name || strings.HasPrefix(folder, name+"/")
		})
		unlockTree(dir, base)
	}
	if err := dir.RemoveAll(base); err != nil {
		return err
	}
	return create()
}

// unlockTree makes a tree removable if it can. The removal reports what is left.
func unlockTree(root *os.Root, name string) {
	_ = root.Chmod(name, ownerAccess)
	entries, _ := readDir(root, name)
	for _, e := range entries {
		if e.IsDir() {
			unlockTree(root, path.Join(name, e.Name()))
		}
	}
}

// enter moves the cursor to a folder, which it makes or makes writable as needed.
func (u *unpacker) enter(name string) (*os.Root, error) {
	if u.folder.at(name) {
		return u.folder.dir, nil
	}
	info, err := u.root.Stat(name)
	if name != "." && (absent(err) || errors.Is(err, fs.ErrPermission) || err == nil && !info.IsDir()) {
		info, err = u.makeFolder(name)
	}
	if err != nil {
		return nil, err
	}
	// If the folder is another user's, it may be writable as it is.
	if mode := info.Mode(); mode&ownerAccess != ownerAccess && u.root.Chmod(name, mode&folderBits|ownerAccess) == nil {
		if _, known := u.folders[name]; !known {
			u.folders[name] = folderState{mode: mode}
		}
	}
	return u.folder.open(name)
}

// makeFolder provides a folder that has no entry of its own.
func (u *unpacker) makeFolder(name string) (fs.FileInfo, error) {
	parent, err := u.enter(path.Dir(name))
	if err != nil {
		return nil, err
	}
	// It may only have been hidden by a parent that was locked until now.
	if info, err := u.root.Stat(name); err == nil && info.IsDir() || err != nil && !absent(err) {
		return info, err
	}
	base := path.Base(name)
	if err := u.replace(name, func() error { return parent.Mkdir(base, fs.ModePerm) }); err != nil {
		return nil, err
	}
	return parent.Lstat(base)
}

// finishFolders goes from children to parents, which may lock their children away.
func (u *unpacker) finishFolders() error {
	var first error
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(u.folders))) {
		state := u.folders[name]
		err := u.root.Chtimes(name, time.Time{}, state.modified)
		if err == nil {
			err = u.root.Chmod(name, state.mode&folderBits)
		}
		// A folder that another user made stays as it is.
		if first == nil && err != nil && !absent(err) && !errors.Is(err, fs.ErrPermission) {
			first = fmt.Errorf("unpack %q: %w", name, err)
		}
	}
	return first
}
