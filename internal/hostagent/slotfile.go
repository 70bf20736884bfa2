package hostagent

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// slotFile is one host agent's access to the slot table on disk. Its folder holds:
//
//	ledger.json    the SlotTable
//	lock           locked for every reading or change
//	managers/NAME  locked by that manager's host agent for as long as it lives
//
// Methods that end in Locked need the lock on "lock". Under it, the locks in managers/ are only tried, and never waited for.
type slotFile struct {
	dir         string
	hello       Hello
	lockFile    *os.File
	managerFile *os.File
	// nonce is written to managerFile, and tells this host agent from others of the same manager.
	nonce string
}

// errReplaced ends a host agent whose manager has started another.
var errReplaced = errors.New("this manager has connected again")

// openSlotFile registers the manager as connected to the machine.
func openSlotFile(dir string, hello Hello) (*slotFile, error) {
	if !isFileName(hello.Manager) {
		return nil, errors.New("the manager has no name")
	}
	if !isFileName(string(hello.Owner)) {
		return nil, errors.New("the runner has no name")
	}
	if err := os.MkdirAll(filepath.Join(dir, "managers"), 0o700); err != nil {
		return nil, err
	}
	lockFile, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	f := &slotFile{dir: dir, hello: hello, lockFile: lockFile, nonce: rand.Text()}

	// The host agent of a connection that has broken unnoticed may still be here. It exits when it reads another nonce.
	deadline := time.Now().Add(silenceTimeout / 2)
	for {
		err := f.withLock(f.registerLocked)
		if !errors.Is(err, syscall.EWOULDBLOCK) || time.Now().After(deadline) {
			return f, err
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// isFileName reports whether the name is that of one entry in a folder.
func isFileName(name string) bool {
	return filepath.IsLocal(name) && name != "." && filepath.Base(name) == name
}

func (f *slotFile) managerPath() string { return filepath.Join(f.dir, "managers", f.hello.Manager) }

func (f *slotFile) tablePath() string { return filepath.Join(f.dir, "ledger.json") }

// registerLocked writes the nonce to this manager's file, and locks that. It returns EWOULDBLOCK while an older host agent has the lock.
func (f *slotFile) registerLocked() error {
	file, err := os.OpenFile(f.managerPath(), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	_, _ = file.WriteAt([]byte(f.nonce), 0) // a full disk must not keep the machine from being retired
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = file.Close()
		return err
	}
	f.managerFile = file
	return nil
}

func (f *slotFile) close() {
	_ = f.managerFile.Close()
	_ = f.lockFile.Close()
}

// withLock calls work while no other host agent can read or change the slot table.
func (f *slotFile) withLock(work func() error) error {
	if err := syscall.Flock(int(f.lockFile.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	workErr := work()
	unlockErr := syscall.Flock(int(f.lockFile.Fd()), syscall.LOCK_UN)
	return errors.Join(workErr, unlockErr)
}

// apply carries out a request on the slot table, atomically as far as other host agents can tell.
func (f *slotFile) apply(request Request) (state State, granted bool, err error) {
	err = f.withLock(func() error {
		state, granted, err = f.applyLocked(request)
		return err
	})
	state.DiskFull = isDiskFull(f.dir)
	return state, granted, err
}

func (f *slotFile) applyLocked(request Request) (state State, granted bool, err error) {
	if f.isReplacedLocked() {
		return state, false, errReplaced
	}
	before, err := os.ReadFile(f.tablePath())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return state, false, err
	}
	if len(before) > 0 {
		if err := json.Unmarshal(before, &state.SlotTable); err != nil {
			return state, false, fmt.Errorf("the machine's slot table is damaged: %s: %w", f.tablePath(), err)
		}
	}

	state.Connected = f.connectedManagersLocked()
	granted = state.Apply(f.hello, request, state.Connected, time.Now().UTC())

	after, err := json.Marshal(state.SlotTable)
	if err != nil { // some times can be read and not written
		return state, false, fmt.Errorf("the machine's slot table is damaged: %s: %w", f.tablePath(), err)
	}
	if bytes.Equal(bytes.TrimSpace(before), after) {
		return state, granted, nil
	}
	return state, granted, f.writeLocked(after)
}

// isReplacedLocked reports whether a newer host agent of the same manager has written its nonce.
func (f *slotFile) isReplacedLocked() bool {
	nonce, _ := os.ReadFile(f.managerPath()) // on a full disk, the file may hold none
	return len(nonce) == len(f.nonce) && string(nonce) != f.nonce
}

// writeLocked overwrites the slot table in place, padded to whole blocks. Unlike a rename, that works on a disk that a job has filled.
func (f *slotFile) writeLocked(encoded []byte) error {
	const block = 4096
	file, err := os.OpenFile(f.tablePath(), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		return errors.Join(err, file.Close())
	}
	size := max(int(info.Size()), (len(encoded)/block+1)*block)
	padding := bytes.Repeat([]byte{' '}, size-len(encoded))
	_, err = file.Write(append(encoded, padding...))
	return errors.Join(err, file.Close())
}

// connectedManagersLocked returns the managers whose host agents live, and removes the files of the others.
func (f *slotFile) connectedManagersLocked() (names []string) {
	dir := filepath.Join(f.dir, "managers")
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if isUnlocked(path) {
			_ = os.Remove(path)
			continue
		}
		names = append(names, entry.Name())
	}
	return names
}

// isUnlocked reports whether it is certain that no process holds the file's lock.
func isUnlocked(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) == nil
}

// isDiskFull reports whether less than 1 GiB is free, or on a small disk less than a twentieth.
func isDiskFull(dir string) bool {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(dir, &disk); err != nil {
		return false
	}
	blocksPerGiB := 1 << 30 / uint64(max(disk.Bsize, 1))
	return disk.Bavail < min(disk.Blocks/20, blocksPerGiB)
}
