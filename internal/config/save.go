package config

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// newFileText starts a config. gitlab-runner has no default for this key.
const newFileText = "concurrent = 1\n"

// Edit applies change to the file, which need not exist, and saves it if that succeeds.
// Edits by other processes wait their turn.
func Edit(path string, change func(*File) error) error {
	target, err := followLinks(path)
	if err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(target))
	if err != nil {
		return err
	}
	defer folder.Close()
	// The folder is locked, since saving replaces the file. Some network file systems have no such locks.
	err = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		err = unix.Flock(int(folder.Fd()), unix.LOCK_EX)
	}

	before, err := readForEdit(path)
	if err != nil {
		return err
	}
	file, err := newFile(path, before)
	if err != nil {
		return err
	}
	if err := change(file); err != nil {
		return err
	}
	if bytes.Equal(file.Bytes(), before) {
		return nil
	}
	// An editor takes no lock.
	if now, err := readForEdit(path); err != nil || !bytes.Equal(now, before) {
		return fmt.Errorf("%s was changed by something else meanwhile; try again", path)
	}
	if err := save(target, file.Bytes()); err != nil {
		return fmt.Errorf("save %s: %w", path, err)
	}
	_ = folder.Sync() // the new name is in place either way
	return nil
}

func readForEdit(path string) ([]byte, error) {
	data, err := Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return []byte(newFileText), nil
	}
	return data, err
}

// followLinks returns the file that path leads to, which need not exist, and makes its folder.
func followLinks(path string) (string, error) {
	for range 40 {
		folder, name := filepath.Split(path)
		if err := os.MkdirAll(folder+".", 0o700); err != nil {
			return "", err
		}
		folder, err := filepath.EvalSymlinks(folder + ".")
		if err != nil {
			return "", err
		}
		link, err := os.Readlink(path)
		if err != nil {
			return filepath.Join(folder, name), nil
		}
		path = link
		if !filepath.IsAbs(link) {
			path = folder + string(filepath.Separator) + link
		}
	}
	return "", fmt.Errorf("%s: %w", path, unix.ELOOP)
}

// save replaces the file in one step where it can, and keeps its mode and owner.
func save(path string, data []byte) error {
	old, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return replaceAtomically(path, data, nil)
	}
	if err != nil {
		return err
	}
	if !old.Mode().IsRegular() {
		return errors.New("not a regular file")
	}
	if err := unix.Access(path, unix.W_OK); err != nil {
		return err
	}
	err = replaceAtomically(path, data, old)
	// A file that is a mount of its own, or is in a folder or has an owner that is not ours, can only be rewritten.
	if errors.Is(err, unix.EBUSY) || errors.Is(err, unix.EROFS) || errors.Is(err, fs.ErrPermission) {
		return os.WriteFile(path, data, 0o600)
	}
	return err
}

// replaceAtomically writes a new file beside path and renames it into place. With no old file, only its owner can read it.
func replaceAtomically(path string, data []byte, old fs.FileInfo) error {
	temporary, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	_, err = temporary.Write(data)
	if old != nil {
		owner := old.Sys().(*syscall.Stat_t)
		err = errors.Join(err, temporary.Chown(int(owner.Uid), int(owner.Gid)), temporary.Chmod(old.Mode()))
	}
	err = errors.Join(err, temporary.Sync(), temporary.Close())
	if err == nil {
		err = os.Rename(temporary.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temporary.Name())
	}
	return err
}
