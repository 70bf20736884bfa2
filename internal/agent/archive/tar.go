package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/klauspost/compress/zstd"
)

const zstdMagic = "\x28\xb5\x2f\xfd"

type tarPacker struct {
	tar     *tar.Writer
	encoder *zstd.Encoder
	// comment goes to w last, unless it is empty.
	w       io.Writer
	comment string
}

func newTarPacker(w io.Writer, level Level, comment string) (packer, error) {
	encoder, err := newZstdEncoder(level, workers())
	if err != nil {
		return nil, err
	}
	encoder.Reset(w)
	return tarPacker{tar: tar.NewWriter(encoder), encoder: encoder, w: w, comment: comment}, nil
}

func (p tarPacker) add(e entry) (io.Writer, error) {
	header := &tar.Header{
		Typeflag: tar.TypeReg,
		Name:     e.name,
		Linkname: e.target,
		Size:     e.size,
		Mode:     int64(e.mode.Perm()),
		ModTime:  e.modified.Truncate(time.Second), // tar would round, perhaps into the future
	}
	if e.mode&fs.ModeSetgid != 0 {
		header.Mode |= 0o2000
	}
	if e.mode&fs.ModeSticky != 0 {
		header.Mode |= 0o1000
	}
	switch {
	case e.mode.IsDir():
		header.Typeflag = tar.TypeDir
		header.Name += "/"
	case e.mode&fs.ModeSymlink != 0:
		header.Typeflag = tar.TypeSymlink
	}
	return p.tar, p.tar.WriteHeader(header)
}

func (p tarPacker) close() error {
	if err := errors.Join(p.tar.Close(), p.encoder.Close()); err != nil || p.comment == "" {
		return err
	}
	frame, err := (&zstd.Header{Skippable: true, SkippableSize: uint32(len(p.comment))}).AppendTo(nil)
	if err == nil {
		_, err = p.w.Write(append(frame, p.comment...))
	}
	return err
}

func openZstd(archive io.ReaderAt, size int64) (*zstd.Decoder, error) {
	decoder, err := newZstdDecoder()
	if err != nil {
		return nil, err
	}
	if err := decoder.Reset(bufio.NewReaderSize(io.NewSectionReader(archive, 0, size), bufferSize)); err != nil {
		decoder.Close()
		return nil, markDamaged(err)
	}
	return decoder, nil
}

// readTar calls visit for each entry of a tar compressed with zstd.
func readTar(archive io.ReaderAt, size int64, visit func(entry) error) error {
	decoder, err := openZstd(archive, size)
	if err != nil {
		return err
	}
	defer decoder.Close()
	r := tar.NewReader(decoder)
	for {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			// The checksum comes after the tar's own end.
			if _, err = io.Copy(io.Discard, decoder); err == nil {
				return nil
			}
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) { // visit judges the names
			return markDamaged(err)
		}
		if header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		e, err := tarEntry(header, r)
		if err == nil {
			err = visit(e)
		}
		if err != nil {
			return fmt.Errorf("unpack %q: %w", header.Name, err)
		}
	}
}

// checkTar verifies a tar by reading it to its end, which is where its only checksum is.
func checkTar(ctx context.Context, archive io.ReaderAt, size int64) error {
	decoder, err := openZstd(archive, size)
	if err != nil {
		return err
	}
	defer decoder.Close()
	_, err = newCopier().copy(ctx, io.Discard, entryReader{decoder})
	return err
}

// tarEntry returns the entry for a header. It reads a small file into memory, so that it can be written while the next is read.
func tarEntry(header *tar.Header, content io.Reader) (e entry, err error) {
	e = entry{
		name:     header.Name,
		mode:     header.FileInfo().Mode(),
		modified: header.ModTime,
		size:     header.Size,
		target:   header.Linkname,
		hardLink: header.Typeflag == tar.TypeLink,
		inStream: true,
	}
	if header.Typeflag == tar.TypeReg && e.size <= bufferSize {
		data := make([]byte, e.size)
		_, err = io.ReadFull(content, data)
		content = bytes.NewReader(data)
		e.inStream = false
	}
	e.open = func() (io.ReadCloser, error) { return io.NopCloser(content), nil }
	return e, markDamaged(err)
}
