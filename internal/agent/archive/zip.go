package archive

import (
	"archive/zip"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"time"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"
)

// maxLinkTarget is PATH_MAX on Linux. A zip keeps a link's target as its content.
const maxLinkTarget = 4096

type zipPacker struct {
	zip    *zip.Writer
	method uint16
}

// A compressor is used again for each entry, since making one costs more than most files do.
type compressor interface {
	io.WriteCloser
	Reset(w io.Writer)
}

func newZipPacker(w io.Writer, level Level) (packer, error) {
	c, err := flate.NewWriter(nil, level.deflate())
	return zipPackerOf(w, zip.Deflate, c), err
}

func newZipZstdPacker(w io.Writer, level Level) (packer, error) {
	c, err := newZstdEncoder(level)
	return zipPackerOf(w, zstd.ZipMethodWinZip, c), err
}

func zipPackerOf(w io.Writer, method uint16, c compressor) zipPacker {
	p := zipPacker{zip.NewWriter(w), method}
	p.zip.RegisterCompressor(method, func(w io.Writer) (io.WriteCloser, error) {
		c.Reset(w)
		return c, nil
	})
	return p
}

func (p zipPacker) add(e entry) (io.Writer, error) {
	// A zip's Unix time has 32 bits and no sign.
	seconds := min(max(e.modified.Unix(), 0), math.MaxUint32)
	header := &zip.FileHeader{Name: e.name, Method: p.method, Modified: time.Unix(seconds, 0).UTC()}
	header.SetMode(e.mode)
	if e.mode.IsDir() {
		header.Name += "/"
	}
	w, err := p.zip.CreateHeader(header)
	if err == nil && e.target != "" {
		_, err = io.WriteString(w, e.target)
	}
	return w, err
}

func (p zipPacker) close() error { return p.zip.Close() }

// readZip calls visit for each entry of a zip.
func readZip(archive io.ReaderAt, size int64, visit func(entry) error) error {
	r, err := zip.NewReader(archive, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // visit judges the names
		return fmt.Errorf("read the archive as zip: %w", err)
	}
	decoder, err := newZstdDecoder()
	if err != nil {
		return err
	}
	defer decoder.Close()
	buffered := bufio.NewReaderSize(nil, bufferSize)
	inflater := flate.NewReader(buffered)
	r.RegisterDecompressor(zip.Deflate, func(r io.Reader) io.ReadCloser {
		buffered.Reset(r)
		_ = inflater.(flate.Resetter).Reset(buffered, nil) // always nil
		return inflater
	})
	for _, method := range []uint16{zstd.ZipMethodWinZip, zstd.ZipMethodPKWare} {
		r.RegisterDecompressor(method, func(r io.Reader) io.ReadCloser {
			buffered.Reset(r)
			_ = decoder.Reset(buffered) // fails only once closed
			return io.NopCloser(decoder)
		})
	}
	for _, file := range r.File {
		if err := visitZipFile(file, visit); err != nil {
			return fmt.Errorf("unpack %q: %w", file.Name, err)
		}
	}
	return nil
}

func visitZipFile(file *zip.File, visit func(entry) error) error {
	e := entry{name: file.Name, mode: zipMode(file), modified: file.Modified, size: int64(file.UncompressedSize64)}
	if e.mode.IsDir() {
		return visit(e)
	}
	content, err := file.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	e.content = content
	if e.mode&fs.ModeSymlink != 0 {
		if file.UncompressedSize64 > maxLinkTarget {
			return fmt.Errorf("the link's target is longer than %d bytes", maxLinkTarget)
		}
		target, err := io.ReadAll(content)
		if err != nil {
			return err
		}
		e.target = string(target)
	}
	return visit(e)
}

// zipMode supplies the usual permissions where a zip has no Unix mode.
func zipMode(file *zip.File) fs.FileMode {
	switch mode := file.Mode(); {
	case file.ExternalAttrs>>16 != 0:
		return mode
	case mode.IsDir():
		return fs.ModeDir | 0o755
	default:
		return 0o644
	}
}
