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

	"github.com/berth-ci/berth/internal/textfile"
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
	return textfile.EditInTurn(target, func() error { return editLocked(path, target, change) })
}

// editLocked is Edit once it has its turn. Target is the file that path leads to.
func editLocked(path, target string, change func(*File) error) error {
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
		return textfile.Replace(path, data, nil)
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
	err = textfile.Replace(path, data, func(file *os.File) error {
		owner := old.Sys().(*syscall.Stat_t)
		return errors.Join(file.Chown(int(owner.Uid), int(owner.Gid)), file.Chmod(old.Mode()))
	})
	// A file that is a mount of its own, or is in a folder or has an owner that is not ours, can only be rewritten.
	if errors.Is(err, unix.EBUSY) || errors.Is(err, unix.EROFS) || errors.Is(err, fs.ErrPermission) {
		return rewrite(path, data, old.Size())
	}
	return err
}

// rewrite overwrites a file of that size. It grows the file first, so that a full disk leaves the old text whole.
func rewrite(path string, data []byte, size int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if size < int64(len(data)) {
		if _, err := file.WriteAt(data[size:], size); err != nil {
			return errors.Join(err, file.Truncate(size), file.Close())
		}
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Truncate(int64(len(data))), file.Sync(), file.Close())
}
