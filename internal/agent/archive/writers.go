package archive

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"
)

// writerPool give files their content on several cores. The files themselves are made in the archive's order,
// so an entry replaces an earlier one just as it would without them.
type writerPool struct {
	root    *os.Root
	queue   chan emptyFile
	running sync.WaitGroup
}

// A emptyFile is a file that has been made for an entry.
type emptyFile struct {
	entry
	file *os.File
}

// startWriters calls fail with each error.
func startWriters(ctx context.Context, root *os.Root, fail func(error)) *writerPool {
	f := &writerPool{root: root, queue: make(chan emptyFile, 64)}
	for range workers() {
		f.running.Go(func() {
			c := newCopier()
			for b := range f.queue {
				if err := f.write(ctx, c, b); err != nil {
					fail(fmt.Errorf("unpack %q: %w", b.name, err))
				}
			}
		})
	}
	return f
}

func (f *writerPool) wait() {
	close(f.queue)
	f.running.Wait()
}

// write closes the file, and removes it unless it is whole.
func (f *writerPool) write(ctx context.Context, c copier, b emptyFile) error {
	err := copyContent(ctx, c, b)
	if err == nil {
		err = errors.Join(b.file.Chmod(b.mode.Perm()), f.setTime(b))
	}
	err = errors.Join(err, b.file.Close())
	if err != nil {
		removeErr := f.root.Remove(b.name)
		return errors.Join(err, ignoreAbsent(removeErr))
	}
	return nil
}

func copyContent(ctx context.Context, c copier, b emptyFile) error {
	content, err := b.open()
	if err != nil {
		return markDamaged(err)
	}
	_, err = c.copy(ctx, b.file, entryReader{content})
	return errors.Join(err, content.Close())
}

// setTime goes by the descriptor where it can, which saves walking the path.
func (f *writerPool) setTime(b emptyFile) error {
	if b.modified.Nanosecond() == 0 {
		at := syscall.Timeval{Sec: b.modified.Unix()}
		if err := syscall.Futimes(int(b.file.Fd()), []syscall.Timeval{at, at}); err == nil {
			return nil
		}
	}
	return f.root.Chtimes(b.name, time.Time{}, b.modified)
}
