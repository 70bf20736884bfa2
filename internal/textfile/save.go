package textfile

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// EditInTurn calls edit, which reads and saves the file at path, while edits by other processes wait their turn.
func EditInTurn(path string, edit func() error) error {
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer folder.Close()
	// The folder is locked, since saving replaces the file. Some network file systems have no such locks.
	err = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		err = unix.Flock(int(folder.Fd()), unix.LOCK_EX)
	}
	if err := edit(); err != nil {
		return err
	}
	_ = folder.Sync() // the change is in place either way
	return nil
}

// Replace writes a new file beside path and renames it into place. Only its owner can read it, unless setAccess changes that.
func Replace(path string, data []byte, setAccess func(*os.File) error) error {
	temporary, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	_, err = temporary.Write(data)
	if setAccess != nil {
		err = errors.Join(err, setAccess(temporary))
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
