package checkout

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Wipe leaves an empty folder at dir. The folder itself stays, since it may be a mount point.
func Wipe(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		err = errors.Join(err, Remove(filepath.Join(dir, entry.Name())))
	}
	return err
}

// Remove removes a tree, even where tools have made parts of it read-only.
func Remove(tree string) error {
	if os.RemoveAll(tree) == nil {
		return nil
	}
	_ = filepath.WalkDir(tree, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(tree)
}
