// Package spool lets a temporary file be read while it is still being written.
// Unlike a pipe, it never makes the writer wait, and it can be read again for another try.
package spool

import (
	"cmp"
	"context"
	"io"
	"math"
	"os"
	"slices"
	"sync"
)

// A File is safe for concurrent use. Its readers wait for bytes that have yet to be written, so its writer must call Finish.
type File struct {
	file *os.File

	mu      sync.Mutex
	changed sync.Cond
	// ready is how many bytes at the start have no gap, and ahead is what has been written after the first gap.
	ready int64
	ahead []extent
	// size is negative until it is known.
	size     int64
	finished bool
	err      error
}

type extent struct{ start, end int64 }

// New returns an empty File that is stored in file. The caller closes that.
func New(file *os.File) *File {
	f := &File{file: file, size: -1}
	f.changed.L = &f.mu
	return f
}

// Finished returns a File of size bytes that are all written.
func Finished(file *os.File, size int64) *File {
	f := New(file)
	f.ready = size
	f.Finish(nil)
	return f
}

// WriteAt implements io.WriterAt. No byte may be written twice.
func (f *File) WriteAt(p []byte, offset int64) (int, error) {
	n, err := f.file.WriteAt(p, offset)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.addExtent(extent{offset, offset + int64(n)})
	return n, err
}

func (f *File) addExtent(written extent) {
	if i := slices.IndexFunc(f.ahead, func(e extent) bool { return e.end == written.start }); i >= 0 {
		f.ahead[i].end = written.end
	} else {
		f.ahead = append(f.ahead, written)
	}
	for {
		i := slices.IndexFunc(f.ahead, func(e extent) bool { return e.start == f.ready })
		if i < 0 {
			return
		}
		f.ready = f.ahead[i].end
		f.ahead = slices.Delete(f.ahead, i, i+1)
		f.changed.Broadcast()
	}
}

// SetSize says how large the file will be.
func (f *File) SetSize(size int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.size = size
	f.changed.Broadcast()
}

// Finish ends the writing. If err is not nil, every read fails with it from now on.
func (f *File) Finish(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.finished = true
	f.err = err
	f.size = f.ready
	f.changed.Broadcast()
}

// Size waits until the file's final size is known.
func (f *File) Size() (int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.size < 0 {
		f.changed.Wait()
	}
	return f.size, f.err
}

// Await waits for the first count bytes. It returns count, or the file's size if that is less.
func (f *File) Await(count int64) (int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.ready < count && !f.finished {
		f.changed.Wait()
	}
	return min(count, f.ready), f.err
}

// AwaitAll waits for Finish, and returns the file's size.
func (f *File) AwaitAll() (int64, error) { return f.Await(math.MaxInt64) }

// ReadAt implements io.ReaderAt.
func (f *File) ReadAt(p []byte, offset int64) (int, error) {
	end, err := f.Await(offset + int64(len(p)))
	if err != nil {
		return 0, err
	}
	return io.NewSectionReader(f.file, 0, end).ReadAt(p, offset)
}

// Pipe runs write and read side by side, with file between them, and returns how many bytes were written.
// If one fails, the other's context ends, and the error is that of the first to fail.
func Pipe(ctx context.Context, file *os.File, write func(context.Context, io.Writer) error, read func(context.Context, *File) error) (int64, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	content := New(file)
	go func() {
		err := write(ctx, io.NewOffsetWriter(content, 0))
		if err != nil {
			fail(err)
		}
		content.Finish(err)
	}()
	readErr := read(ctx, content)
	if readErr != nil {
		fail(readErr)
	}
	size, writeErr := content.AwaitAll()
	if cmp.Or(readErr, writeErr) != nil {
		return 0, context.Cause(ctx)
	}
	return size, nil
}
