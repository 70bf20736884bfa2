package archive

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"syscall"
	"time"
)

// writerPool writes files' content on several cores. The files themselves are created in the archive's order,
// so an entry replaces an earlier one just as it would without the pool.
type writerPool struct {
	root    *os.Root
	queue   chan emptyFile
	running sync.WaitGroup
}

// emptyFile is a file that has been created for an entry, and awaits its content.
type emptyFile struct {
	entry
	file *os.File
	// state is nil unless the file goes in an Index.
	state *FileState
}

// startWriters starts a pool, which calls fail with each error.
func startWriters(ctx context.Context, root *os.Root, fail func(error)) *writerPool {
	p := &writerPool{root: root, queue: make(chan emptyFile, 64)}
	for range workers() {
		p.running.Go(func() {
			c := newCopier()
			for f := range p.queue {
				if err := p.write(ctx, c, f); err != nil {
					fail(fmt.Errorf("unpack %q: %w", f.name, err))
				}
			}
		})
	}
	return p
}

// add queues a file. One whose content is in a stream is written at once, with the caller's copier.
func (p *writerPool) add(ctx context.Context, c copier, f emptyFile) error {
	if f.inStream {
		return p.write(ctx, c, f)
	}
	p.queue <- f
	return nil
}

// wait returns once all queued files are written. Nothing may be queued afterwards.
func (p *writerPool) wait() {
	close(p.queue)
	p.running.Wait()
}

// write gives a file its content, mode and time, and closes it. After an error it removes the file.
func (p *writerPool) write(ctx context.Context, c copier, f emptyFile) error {
	err := copyContent(ctx, c, f)
	if err == nil {
		err = errors.Join(f.file.Chmod(f.mode.Perm()), p.setTime(f))
	}
	if err == nil && f.state != nil {
		var info fs.FileInfo
		if info, err = f.file.Stat(); err == nil {
			f.state.setFile(info)
		}
	}
	err = errors.Join(err, f.file.Close())
	if err != nil {
		removeErr := p.root.Remove(f.name)
		return errors.Join(err, ignoreAbsent(removeErr))
	}
	return nil
}

func copyContent(ctx context.Context, c copier, f emptyFile) error {
	content, err := f.open()
	if err != nil {
		return markDamaged(err)
	}
	_, err = c.copyAndSum(ctx, f.file, entryReader{content}, f.state)
	return errors.Join(err, content.Close())
}

// setTime sets the modification time. It goes by the descriptor where it can, which saves walking the path.
func (p *writerPool) setTime(f emptyFile) error {
	if f.modified.Nanosecond() == 0 {
		at := syscall.Timeval{Sec: f.modified.Unix()}
		if err := syscall.Futimes(int(f.file.Fd()), []syscall.Timeval{at, at}); err == nil {
			return nil
		}
	}
	return p.root.Chtimes(f.name, time.Time{}, f.modified)
}
