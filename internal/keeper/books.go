package keeper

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

// books is the ledger on disk. Each connected manager's keeper holds the lock of a file in managers/, which its death frees.
type books struct {
	dir   string
	hello Hello
	// guard is locked around every reading and change. presence is this manager's file, and holds the nonce.
	guard, presence *os.File
	nonce           string
}

var errReplaced = errors.New("this manager has connected again")

func openBooks(dir string, hello Hello) (*books, error) {
	if !filepath.IsLocal(hello.Manager) {
		return nil, errors.New("the manager has no name")
	}
	if err := os.MkdirAll(filepath.Join(dir, "managers"), 0o700); err != nil {
		return nil, err
	}
	guard, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	b := &books{dir: dir, hello: hello, guard: guard, nonce: rand.Text()}

	// The host agent of a connection that has broken unnoticed may still be here. It exits when it reads another nonce.
	deadline := time.Now().Add(silence / 2)
	for {
		err := b.guarded(b.enter)
		if !errors.Is(err, syscall.EWOULDBLOCK) || time.Now().After(deadline) {
			return b, err
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func (b *books) presenceFile() string { return filepath.Join(b.dir, "managers", b.hello.Manager) }

func (b *books) ledgerPath() string { return filepath.Join(b.dir, "ledger.json") }

func (b *books) enter() error {
	file, err := os.OpenFile(b.presenceFile(), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	_, _ = file.WriteAt([]byte(b.nonce), 0) // a full disk must not keep the machine from being retired
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = file.Close()
		return err
	}
	b.presence = file
	return nil
}

func (b *books) close() {
	_ = b.presence.Close()
	_ = b.guard.Close()
}

func (b *books) guarded(work func() error) error {
	if err := syscall.Flock(int(b.guard.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	workErr := work()
	unlockErr := syscall.Flock(int(b.guard.Fd()), syscall.LOCK_UN)
	return errors.Join(workErr, unlockErr)
}

// apply carries out a request on the ledger, in one step as far as other keepers can tell.
func (b *books) apply(request Request) (state State, granted bool, err error) {
	err = b.guarded(func() error {
		state, granted, err = b.applyLocked(request)
		return err
	})
	state.DiskFull = isFull(b.dir)
	return state, granted, err
}

func (b *books) applyLocked(request Request) (state State, granted bool, err error) {
	if b.isReplacedLocked() {
		return state, false, errReplaced
	}
	before, err := os.ReadFile(b.ledgerPath())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return state, false, err
	}
	if len(before) > 0 {
		if err := json.Unmarshal(before, &state.Ledger); err != nil {
			return state, false, fmt.Errorf("the machine's ledger is damaged: %w", err)
		}
	}

	state.Living = b.living()
	granted = state.Apply(b.hello, request, state.Living, time.Now().UTC())

	after, _ := json.Marshal(state.Ledger) // a Ledger always can be
	if bytes.Equal(bytes.TrimSpace(before), after) {
		return state, granted, nil
	}
	return state, granted, b.write(after)
}

// isReplacedLocked reports whether a newer host agent of the same manager has written its nonce.
func (b *books) isReplacedLocked() bool {
	nonce, _ := os.ReadFile(b.presenceFile()) // on a full disk, the file may hold none
	return len(nonce) == len(b.nonce) && string(nonce) != b.nonce
}

// write overwrites the file with whole blocks. Unlike a rename, that works on a disk that a job has filled.
func (b *books) write(encoded []byte) error {
	const block = 4096
	file, err := os.OpenFile(b.ledgerPath(), os.O_CREATE|os.O_WRONLY, 0o600)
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

func (b *books) living() (names []string) {
	dir := filepath.Join(b.dir, "managers")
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

// isFull is true below 1 GiB, or on a small disk a twentieth.
func isFull(dir string) bool {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(dir, &disk); err != nil {
		return false
	}
	blocksPerGiB := 1 << 30 / uint64(max(disk.Bsize, 1))
	return disk.Bavail < min(disk.Blocks/20, blocksPerGiB)
}
