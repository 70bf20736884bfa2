package archive

import (
	"context"
	"io"
	"io/fs"
	"runtime"
	"time"

	"github.com/cespare/xxhash/v2"
)

const bufferSize = 128 << 10

// workers returns how many goroutines compress or write files. It keeps to a container's CPU limit, and more than 8 would only wait for the disk.
func workers() int { return min(runtime.GOMAXPROCS(0), 8) }

// An entry is a file, folder or link on its way into or out of an archive.
type entry struct {
	name     string
	mode     fs.FileMode
	modified time.Time
	size     int64  // of a regular file
	target   string // of a link
	hardLink bool   // target is an earlier entry

	// open returns a regular file's content. In a stream, that must be read before the next entry.
	open     func() (io.ReadCloser, error)
	inStream bool
}

// A copier moves content through one buffer, and stops when its context ends.
type copier struct{ buffer []byte }

func newCopier() copier { return copier{make([]byte, bufferSize)} }

func (c copier) copy(ctx context.Context, w io.Writer, r io.Reader) (written int64, err error) {
	for ctx.Err() == nil {
		n, readErr := r.Read(c.buffer)
		if n > 0 {
			if _, err := w.Write(c.buffer[:n]); err != nil {
				return written, err
			}
			written += int64(n)
		}
		if readErr == io.EOF {
			return written, nil
		}
		if readErr != nil {
			return written, readErr
		}
	}
	return written, ctx.Err()
}

// copyAndSum is copy, and also sets the size and the sum of a state that is not nil.
func (c copier) copyAndSum(ctx context.Context, w io.Writer, r io.Reader, state *FileState) (int64, error) {
	if state == nil {
		return c.copy(ctx, w, r)
	}
	hash := xxhash.New()
	written, err := c.copy(ctx, w, io.TeeReader(r, hash))
	state.Size = written
	state.Sum = hash.Sum64()
	return written, err
}
