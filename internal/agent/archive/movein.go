package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// MoveIn moves the index's entries from a staging folder to the project, with the result and the errors of an Unpack of them.
// A folder that the project lacks moves whole, in one rename. What lies on another mount is copied.
func MoveIn(ctx context.Context, project, staging *os.Root, index Index) error {
	source := newCursor(staging)
	defer source.close()
	err := unpackWith(ctx, project, func(ctx context.Context, u *unpacker) error {
		m := mover{unpacker: u, source: source, movedFolders: map[string]string{}}
		for _, name := range index.names() {
			if err := m.move(ctx, index[name].entry(name)); err != nil {
				return fmt.Errorf("unpack %q: %w", name, err)
			}
		}
		return nil
	})
	index.forgetRecentChanges(time.Now())
	return err
}

// mover is the state of one MoveIn.
type mover struct {
	*unpacker
	source *cursor
	// movedFolders has the real name in the project of each folder that has moved whole, or within another.
	movedFolders map[string]string
}

func (m mover) move(ctx context.Context, e entry) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if parent, found := closestParent(m.movedFolders, e.name); found {
		if e.mode.IsDir() {
			m.noteMovedFolder(e, m.movedFolders[parent]+e.name[len(parent):])
		}
		return nil
	}
	from, err := m.source.open(path.Dir(e.name))
	if err != nil {
		return err
	}
	to, err := m.folder.open(path.Dir(e.name))
	if err != nil {
		return err
	}
	base := path.Base(e.name)
	if info, err := to.Lstat(base); err == nil && info.IsDir() && e.mode.IsDir() {
		return m.extract(ctx, e)
	}
	err = m.replace(base, func() error { return renameNew(from, to, base) })
	if errors.Is(err, syscall.EXDEV) {
		e.open = func() (io.ReadCloser, error) { return from.Open(base) }
		e.inStream = true // the cursor may close the folder once it moves on
		return m.extract(ctx, e)
	}
	if err == nil && e.mode.IsDir() {
		m.noteMovedFolder(e, m.folder.realName(base))
		m.changes.noteCreated(m.folder.realName(base), true)
	}
	return err
}

func (m mover) noteMovedFolder(e entry, realName string) {
	m.movedFolders[e.name] = realName
	m.folders[realName] = folderState{e.mode, e.modified}
}

// renameNew moves an entry from one folder to another, unless that has one of the same name.
func renameNew(from, to *os.Root, base string) error {
	if _, err := to.Lstat(base); err == nil {
		return fs.ErrExist
	}
	return withDescriptor(from, func(source int) error {
		return withDescriptor(to, func(target int) error { return os.NewSyscallError("rename", unix.Renameat(source, base, target, base)) })
	})
}
