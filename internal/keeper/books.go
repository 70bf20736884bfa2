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

func openBooks(dir string, hello Hello) (b *books, err error) {
	if !filepath.IsLocal(hello.Manager) {
		return nil, errors.New("the manager has no name")
	}
	b = &books{dir: dir, hello: hello, nonce: rand.Text()}
	if err := os.MkdirAll(filepath.Join(dir, "managers"), 0o700); err != nil {
		return nil, err
	}
	if b.guard, err = os.OpenFile(filepath.Join(dir, "lock"), os.O_CREATE|os.O_RDWR, 0o600); err != nil {
		return nil, err
	}
	// The keeper of a connection that has broken unnoticed may still be here. It leaves when it reads another nonce.
	for deadline := time.Now().Add(silence / 2); ; time.Sleep(50 * time.Millisecond) {
		if err = b.guarded(b.enter); !errors.Is(err, syscall.EWOULDBLOCK) || time.Now().After(deadline) {
			return b, err
		}
	}
}

func (b *books) presenceFile() string { return filepath.Join(b.dir, "managers", b.hello.Manager) }

func (b *books) enter() (err error) {
	if b.presence, err = os.OpenFile(b.presenceFile(), os.O_CREATE|os.O_RDWR, 0o600); err != nil {
		return err
	}
	_, _ = b.presence.WriteAt([]byte(b.nonce), 0) // a full disk must not keep the machine from being retired
	if err = syscall.Flock(int(b.presence.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = b.presence.Close()
	}
	return err
}

func (b *books) close() { _, _ = b.presence.Close(), b.guard.Close() }

func (b *books) guarded(work func() error) error {
	if err := syscall.Flock(int(b.guard.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	return errors.Join(work(), syscall.Flock(int(b.guard.Fd()), syscall.LOCK_UN))
}

// apply carries out a request on the ledger, in one step as far as other keepers can tell.
func (b *books) apply(request Request) (state State, granted bool, err error) {
	err = b.guarded(func() error {
		if nonce, _ := os.ReadFile(b.presenceFile()); len(nonce) == len(b.nonce) && string(nonce) != b.nonce {
			return errReplaced
		}
		before, err := os.ReadFile(filepath.Join(b.dir, "ledger.json"))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if len(before) > 0 {
			if err := json.Unmarshal(before, &state.Ledger); err != nil {
				return fmt.Errorf("the machine's ledger is damaged: %w", err)
			}
		}
		state.Living = b.living()
		granted = state.Apply(b.hello, request, state.Living, time.Now().UTC())
		if after, _ := json.Marshal(state.Ledger); !bytes.Equal(bytes.TrimSpace(before), after) {
			return b.write(after)
		}
		return nil
	})
	state.DiskFull = isFull(b.dir)
	return state, granted, err
}

// write overwrites the file with whole blocks. Unlike a rename, that works on a disk that a job has filled.
func (b *books) write(encoded []byte) error {
	const block = 4096
	file, err := os.OpenFile(filepath.Join(b.dir, "ledger.json"), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil {
		size := max(int(info.Size()), (len(encoded)/block+1)*block)
		_, err = file.Write(append(encoded, bytes.Repeat([]byte{' '}, size-len(encoded))...))
	}
	return errors.Join(err, file.Close())
}

func (b *books) living() (names []string) {
	entries, _ := os.ReadDir(filepath.Join(b.dir, "managers"))
	for _, entry := range entries {
		path := filepath.Join(b.dir, "managers", entry.Name())
		file, err := os.Open(path)
		if err == nil && syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) == nil {
			_ = os.Remove(path)
		} else {
			names = append(names, entry.Name())
		}
		_ = file.Close()
	}
	return names
}

// isFull is true below 1 GiB, or on a small disk a twentieth.
func isFull(dir string) bool {
	var disk syscall.Statfs_t
	return syscall.Statfs(dir, &disk) == nil && disk.Bavail < min(disk.Blocks/20, 1<<30/uint64(max(disk.Bsize, 1)))
}
