package archive

import (
	"bufio"
	"cmp"
	"context"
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
	return packInto(ctx, w, root, names, format, level, nil)
}

// PackIndexed is Pack, and also returns the archive's index.
func PackIndexed(ctx context.Context, w io.Writer, root *os.Root, names []string, format Format, level Level) (Index, error) {
	index := make(Index, len(names))
	defer index.forgetRecentChanges(time.Now())
	return index, packInto(ctx, w, root, names, format, level, index)
}

// packInto is Pack. It adds the entries to an index that is not nil.
func packInto(ctx context.Context, w io.Writer, root *os.Root, names []string, format Format, level Level, index Index) error {
	buffered := bufio.NewWriterSize(w, bufferSize)
	p, err := newPacker(buffered, format, level)
	if err != nil {
		return err
	}
	source := packSource{folder: newCursor(root), copier: newCopier(), exactSizes: format == TarZstd, index: index}
	defer source.folder.close()
	packErr := source.packAll(ctx, p, names)
	closeErr := p.close() // after an error too, so that nothing is still writing
	if err := cmp.Or(packErr, closeErr); err != nil {
		return err
	}
	return buffered.Flush()
}

func newPacker(w io.Writer, format Format, level Level) (packer, error) {
	switch format {
	case Zip:
		return newDeflatePacker(w, level)
	case ZipZstd:
		return newZipZstdPacker(w, level)
	case TarZstd:
		return newTarPacker(w, level)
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
