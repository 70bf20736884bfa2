package archive

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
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
