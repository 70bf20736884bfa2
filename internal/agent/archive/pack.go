package archive

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"
)

// A packer writes one format.
type packer interface {
	// add begins an entry, and returns where a regular file's content goes.
	add(e entry) (io.Writer, error)
	close() error
}

// Pack writes the named files to w in the order given; folders are not entered.
// It stores symbolic links as links, and leaves out FIFOs, sockets, devices and
// files that have vanished. A file that grows is cut at the size it had when it
// was opened. One that shrinks is stored as it was read, except in a tar, which
// has already stated its size. After an error, what w has received is of no use.
func Pack(ctx context.Context, w io.Writer, root *os.Root, names []string, format Format, level Level) error {
	return Packing{Format: format, Level: level}.Pack(ctx, w, root, names)
}

// Packing has all the settings of a Pack.
type Packing struct {
	Format Format
	Level  Level
	// Unique adds random bytes that readers skip, so that no other archive has the same ETag. It is for zips and tars.
	Unique bool
	// Index, unless it is nil, gains the archive's entries.
	Index Index
}

// Pack is the function of that name, with these settings.
func (settings Packing) Pack(ctx context.Context, w io.Writer, root *os.Root, names []string) error {
	defer settings.Index.forgetRecentChanges(time.Now())
	var comment string
	if settings.Unique {
		comment = rand.Text()
	}
	buffered := bufio.NewWriterSize(w, bufferSize)
	p, err := newPacker(buffered, settings.Format, settings.Level, comment)
	if err != nil {
		return err
	}
	source := packSource{folder: newCursor(root), copier: newCopier(), exactSizes: settings.Format == TarZstd, index: settings.Index}
	defer source.folder.close()
	packErr := source.packAll(ctx, p, names)
	closeErr := p.close() // after an error too, so that nothing is still writing
	if err := cmp.Or(packErr, closeErr); err != nil {
		return err
	}
	return buffered.Flush()
}

func newPacker(w io.Writer, format Format, level Level, comment string) (packer, error) {
	switch format {
	case Zip:
		return newDeflatePacker(w, level, comment)
	case ZipZstd:
		return newZipZstdPacker(w, level, comment)
	case TarZstd:
		return newTarPacker(w, level, comment)
	case Gzip:
		return newGzipPacker(w, level)
	case Raw:
		return &rawPacker{w: w}, nil
	default:
		return nil, fmt.Errorf("unknown archive format %q", format)
	}
}

// packSource reads entries from the project folder.
type packSource struct {
	folder *cursor
	copier
	exactSizes bool
	// index may be nil.
	index Index
}

var errShrank = errors.New("the file shrank while it was being read")

func (s *packSource) packAll(ctx context.Context, p packer, names []string) error {
	for _, name := range names {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := s.pack(ctx, p, path.Clean(name)); err != nil {
			return fmt.Errorf("pack %q: %w", name, err)
		}
	}
	return nil
}

func (s *packSource) pack(ctx context.Context, p packer, name string) error {
	dir, info, err := s.folder.locate(name)
	if err != nil {
		return ignoreAbsent(err)
	}
	e := entry{name: name, mode: info.Mode(), modified: info.ModTime()}
	switch {
	case e.mode.IsRegular():
		return s.packFile(ctx, p, dir, name)
	case e.mode&fs.ModeSymlink != 0:
		if e.target, err = dir.Readlink(path.Base(name)); err != nil {
			return ignoreAbsent(err)
		}
	case !e.mode.IsDir():
		return nil
	}
	s.addToIndex(e, info)
	_, err = p.add(e)
	return err
}

// addToIndex returns the entry's new state, or nil if there is no index.
func (s *packSource) addToIndex(e entry, info fs.FileInfo) *FileState {
	if s.index == nil {
		return nil
	}
	state := newFileState(e)
	state.setFile(info)
	s.index[e.name] = state
	return state
}

func (s *packSource) packFile(ctx context.Context, p packer, dir *os.Root, name string) error {
	// O_NONBLOCK and a second look, in case a FIFO has just taken the file's place.
	file, err := dir.OpenFile(path.Base(name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ignoreAbsent(err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	e := entry{name: name, mode: info.Mode(), modified: info.ModTime(), size: info.Size()}
	w, err := p.add(e)
	if err != nil {
		return err
	}
	n, err := s.copyAndSum(ctx, w, io.LimitReader(file, info.Size()), s.addToIndex(e, info))
	if err == nil && s.exactSizes && n < info.Size() {
		return errShrank
	}
	return err
}

func ignoreAbsent(err error) error {
	if isAbsent(err) {
		return nil
	}
	return err
}
