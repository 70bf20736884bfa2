package archive

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// ErrOutside is the cause when a pattern or an entry names a path outside the project folder.
var ErrOutside = errors.New("outside the project folder")

// A cursor keeps the folder in use open. os.Root resolves a path one component
// at a time, and this spares it doing so again for each file of a folder.
type cursor struct {
	root *os.Root
	name string
	dir  *os.Root
}

// at reports whether the cursor has that folder open.
func (c *cursor) at(name string) bool { return c.dir != nil && c.name == name }

// open returns the named folder, which is valid until the next call.
func (c *cursor) open(name string) (*os.Root, error) {
	if c.at(name) {
		return c.dir, nil
	}
	c.close()
	// The final dot demands a folder. Without it, opening a FIFO would block.
	dir, err := c.root.OpenRoot(name + "/.")
	if err != nil {
		return nil, err
	}
	c.name, c.dir = name, dir
	return dir, nil
}

func (c *cursor) close() {
	if c.dir != nil {
		_ = c.dir.Close() // nothing is written through a folder's handle
		c.dir = nil
	}
}

// readDir lists a folder. Unlike root.FS, it takes names that are not UTF-8.
func readDir(root *os.Root, name string) ([]fs.DirEntry, error) {
	dir, err := root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.ReadDir(-1)
}

// absent reports whether err means that there is nothing at a path.
func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// storable reports whether a file of this mode belongs in an archive.
func storable(mode fs.FileMode) bool {
	return mode.IsRegular() || mode.IsDir() || mode&fs.ModeSymlink != 0
}
