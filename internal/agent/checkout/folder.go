package checkout

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// MakeDir makes sure that dir is a folder which its owner can use, whatever a job has put there. It follows no link at dir.
func MakeDir(dir string) error {
	info, err := os.Lstat(dir)
	switch {
	case err != nil:
	case info.IsDir():
		RestoreAccess(dir)
		return nil
	default:
		_ = os.Remove(dir) // if it stays in the way, Mkdir says so
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o777); err != nil {
		return err
	}
	err = os.Mkdir(dir, 0o777)
	if info, statErr := os.Lstat(dir); statErr == nil && info.IsDir() { // a job that shares the folder may have made it
		return nil
	}
	return err
}

// Wipe leaves an empty folder at dir. The folder itself stays, since it may be a mount point.
func Wipe(dir string) error {
	if err := MakeDir(dir); err != nil {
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
	restoreTreeAccess(tree)
	return os.RemoveAll(tree)
}

// RestoreAccess lets the owner read and change a file or a folder again, and reports whether that was needed. It follows no link.
func RestoreAccess(path string) (changed bool) {
	info, err := os.Lstat(path)
	if err != nil {
		return false
	}
	wanted := info.Mode() | neededAccess(path, info.Mode())
	if wanted == info.Mode() {
		return false
	}
	return os.Chmod(path, wanted) == nil
}

// restoreTreeAccess calls RestoreAccess for all of a tree, and reports whether any of it changed.
func restoreTreeAccess(tree string) (changed bool) {
	_ = filepath.WalkDir(tree, func(path string, _ fs.DirEntry, _ error) error {
		if RestoreAccess(path) {
			changed = true
		}
		return nil
	})
	return changed
}

// neededAccess returns the permissions that the owner needs on a file of that mode.
func neededAccess(path string, mode fs.FileMode) fs.FileMode {
	switch {
	case mode.IsDir():
		return 0o700
	case !mode.IsRegular():
		return 0
	case strings.Contains(path, "/.git/") && strings.Contains(path, "/objects/"): // git makes these read-only
		return 0o400
	}
	return 0o600
}
