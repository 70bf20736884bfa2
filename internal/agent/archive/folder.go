package archive

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// ErrOutside is the cause when a pattern or an entry names a path outside the project folder.
var ErrOutside = errors.New("outside the project folder")

// readDir lists a folder. Unlike root.FS, it takes names that are not UTF-8.
func readDir(root *os.Root, name string) ([]fs.DirEntry, error) {
	dir, err := root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.ReadDir(-1)
}

// isAbsent reports whether err means that there is nothing at a path.
func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// isStorable reports whether a file of this mode belongs in an archive.
func isStorable(mode fs.FileMode) bool {
	return mode.IsRegular() || mode.IsDir() || mode&fs.ModeSymlink != 0
}

// withDescriptor calls use with a descriptor of a folder, for the calls that os.Root lacks.
func withDescriptor(dir *os.Root, use func(descriptor int) error) error {
	opened, err := dir.OpenFile(".", os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer opened.Close()
	return use(int(opened.Fd()))
}

// setTimeNoFollow sets the time of a folder's entry, even if that is a link.
func setTimeNoFollow(dir *os.Root, base string, modified time.Time) error {
	at := unix.Timespec{Sec: modified.Unix()}
	return withDescriptor(dir, func(descriptor int) error {
		return unix.UtimesNanoAt(descriptor, base, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW)
	})
}

// createFile creates a regular file. It is always new, so nothing is written through a link.
func createFile(dir *os.Root, base string) (*os.File, error) {
	// O_NONBLOCK means nothing for a file, but saves os four calls to set and clear it.
	return dir.OpenFile(base, os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_NONBLOCK, 0o600)
}

// createLink creates the symbolic link of an entry.
func createLink(dir *os.Root, base string, e entry) error {
	if err := dir.Symlink(e.target, base); err != nil {
		return err
	}
	_ = setTimeNoFollow(dir, base, e.modified) // some file systems keep no time for a link
	return nil
}

// makeWritable lets the owner change a folder with that mode if it can, and reports whether it has changed the mode.
// What fails for lack of that right says so.
func makeWritable(parent *os.Root, base string, mode fs.FileMode) (changed bool) {
	return mode&ownerAccess != ownerAccess && parent.Chmod(base, mode&folderBits|ownerAccess) == nil
}
