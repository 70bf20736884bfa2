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

// fillers give files their content on several cores. The files themselves are made in the archive's order,
// so an entry replaces an earlier one just as it would without them.
type fillers struct {
	root    *os.Root
	blanks  chan blank
	running sync.WaitGroup
}

// A blank is a file that has been made for an entry.
type blank struct {
	entry
	file *os.File
}

// startFillers calls fail with each error.
func startFillers(ctx context.Context, root *os.Root, fail func(error)) *fillers {
	f := &fillers{root: root, blanks: make(chan blank, 64)}
	for range workers() {
		f.running.Go(func() {
			c := newCopier()
			for b := range f.blanks {
				if err := f.fill(ctx, c, b); err != nil {
					fail(fmt.Errorf("unpack %q: %w", b.name, err))
				}
			}
		})
	}
	return f
}

func (f *fillers) wait() {
	close(f.blanks)
	f.running.Wait()
}

// fill closes the file, and removes it unless it is whole.
func (f *fillers) fill(ctx context.Context, c copier, b blank) error {
	err := copyContent(ctx, c, b)
	if err == nil {
		err = errors.Join(b.file.Chmod(b.mode.Perm()), f.setTime(b))
	}
	err = errors.Join(err, b.file.Close())
	if err != nil {
		removeErr := f.root.Remove(b.name)
		return errors.Join(err, unlessAbsent(removeErr))
	}
	return nil
}

func copyContent(ctx context.Context, c copier, b blank) error {
	content, err := b.open()
	if err != nil {
		return damaged(err)
	}
	_, err = c.copy(ctx, b.file, entryReader{content})
	return errors.Join(err, content.Close())
}

// setTime goes by the descriptor where it can, which saves walking the path.
func (f *fillers) setTime(b blank) error {
	if b.modified.Nanosecond() == 0 {
		at := syscall.Timeval{Sec: b.modified.Unix()}
		if err := syscall.Futimes(int(b.file.Fd()), []syscall.Timeval{at, at}); err == nil {
			return nil
		}
	}
	return f.root.Chtimes(b.name, time.Time{}, b.modified)
}
