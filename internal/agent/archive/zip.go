package archive

import (
	"archive/zip"
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"
)

// maxLinkTarget is PATH_MAX on Linux. A zip keeps a link's target as its content.
const maxLinkTarget = 4096

type zipZstdPacker struct{ zip *zip.Writer }

func newZipZstdPacker(w io.Writer, level Level, comment string) (packer, error) {
	encoder, err := newZstdEncoder(level, 1)
	p := zipZstdPacker{zip.NewWriter(w)}
	p.zip.RegisterCompressor(zstd.ZipMethodWinZip, func(w io.Writer) (io.WriteCloser, error) {
		encoder.Reset(w) // making one costs more than most files do
		return encoder, nil
	})
	return p, errors.Join(err, p.zip.SetComment(comment))
}

func (p zipZstdPacker) add(e entry) (io.Writer, error) {
	w, err := p.zip.CreateHeader(zipHeader(e, zstd.ZipMethodWinZip))
	if err == nil && e.target != "" {
		_, err = io.WriteString(w, e.target)
	}
	return w, err
}

func (p zipZstdPacker) close() error { return p.zip.Close() }

func zipHeader(e entry, method uint16) *zip.FileHeader {
	// A zip's Unix time has 32 bits and no sign.
	seconds := min(max(e.modified.Unix(), 0), math.MaxUint32)
	header := &zip.FileHeader{Name: e.name, Method: method, Modified: time.Unix(seconds, 0).UTC()}
	header.SetMode(e.mode)
	if e.mode.IsDir() {
		header.Name += "/"
	}
	return header
}

// An inflater is used for one entry after another.
type inflater struct {
	io.Reader
	source *bufio.Reader
}

var inflaters = sync.Pool{New: func() any { return &inflater{flate.NewReader(nil), bufio.NewReaderSize(nil, bufferSize)} }}

func inflate(r io.Reader) io.ReadCloser {
	i := inflaters.Get().(*inflater)
	i.source.Reset(r)
	_ = i.Reader.(flate.Resetter).Reset(i.source, nil) // always nil
	return i
}

func (i *inflater) Close() error {
	inflaters.Put(i)
	return nil
}

// readZip calls visit for each entry of a zip.
func readZip(archive io.ReaderAt, size int64, visit func(entry) error) error {
	r, err := zip.NewReader(archive, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // visit judges the names
		return markDamaged(err)
	}
	if !listsFirstEntry(r, archive) {
		return markDamaged(io.ErrUnexpectedEOF)
	}
	r.RegisterDecompressor(zip.Deflate, inflate)
	unzstd := zstd.ZipDecompressor(zstd.WithDecoderMaxWindow(maxZstdWindow))
	r.RegisterDecompressor(zstd.ZipMethodWinZip, unzstd)
	r.RegisterDecompressor(zstd.ZipMethodPKWare, unzstd)
	for _, file := range r.File {
		e := entry{
			name:     file.Name,
			mode:     zipMode(file),
			modified: file.Modified,
			size:     int64(file.UncompressedSize64),
			open:     file.Open,
		}
		e.target, err = linkTarget(e)
		if err == nil {
			err = visit(e)
		}
		if err != nil {
			return fmt.Errorf("unpack %q: %w", file.Name, err)
		}
	}
	return nil
}

// listsFirstEntry reports whether the zip's directory has the entry with which the archive begins. If not, the archive
// was cut off, and the reader has found the directory of a file in it, such as a jar.
func listsFirstEntry(r *zip.Reader, archive io.ReaderAt) bool {
	var header struct {
		Magic               [4]byte
		_                   [22]byte
		NameSize, ExtraSize uint16
	}
	size := int64(binary.Size(header))
	err := binary.Read(io.NewSectionReader(archive, 0, size), binary.LittleEndian, &header)
	if err != nil || string(header.Magic[:]) != "PK\x03\x04" {
		return true // it begins with no entry
	}
	return slices.ContainsFunc(r.File, func(file *zip.File) bool {
		offset, err := file.DataOffset()
		return err == nil && offset == size+int64(header.NameSize)+int64(header.ExtraSize)
	})
}

// linkTarget reads the target of a symbolic link. It returns "" for any other kind of entry.
func linkTarget(e entry) (string, error) {
	if e.mode&fs.ModeSymlink == 0 {
		return "", nil
	}
	if uint64(e.size) > maxLinkTarget {
		return "", fmt.Errorf("the link's target is longer than %d bytes", maxLinkTarget)
	}
	content, err := e.open()
	if err != nil {
		return "", markDamaged(err)
	}
	defer content.Close()
	target, err := io.ReadAll(entryReader{content})
	return string(target), err
}

// zipMode returns an entry's mode, or the usual one where a zip has no Unix mode.
func zipMode(file *zip.File) fs.FileMode {
	mode := file.Mode()
	switch {
	case file.ExternalAttrs>>16 != 0:
		return mode
	case mode.IsDir():
		return fs.ModeDir | 0o755
	default:
		return 0o644
	}
}
