package archive

import (
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"unicode"

	"github.com/klauspost/compress/gzip"
)

// ErrNoRegularFile is Pack's error when Gzip or Raw is left with nothing to
// hold, as when only folders or symbolic links matched.
var ErrNoRegularFile = errors.New("no regular file to pack")

// gzipPacker writes one gzip member for each regular file.
type gzipPacker struct {
	w      io.Writer
	member *gzip.Writer
	begun  bool
}

func newGzipPacker(w io.Writer, level Level) (packer, error) {
	member, err := gzip.NewWriterLevel(w, level.deflate())
	return &gzipPacker{w: w, member: member}, err
}

func (p *gzipPacker) add(e entry) (io.Writer, error) {
	if !e.mode.IsRegular() {
		return io.Discard, nil
	}
	if p.begun {
		if err := p.member.Close(); err != nil {
			return nil, err
		}
	}
	p.begun = true
	p.member.Reset(p.w)
	p.member.Name = asciiOnly(path.Base(e.name))
	p.member.ModTime = e.modified
	return p.member, nil
}

func (p *gzipPacker) close() error {
	if !p.begun {
		return ErrNoRegularFile
	}
	return p.member.Close()
}

// asciiOnly fits a name into a gzip header, which cannot hold Unicode.
func asciiOnly(name string) string {
	return strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII {
			return '_'
		}
		return r
	}, name)
}

// rawPacker writes a single regular file as it is.
type rawPacker struct {
	w    io.Writer
	name string // of the one file
}

func (p *rawPacker) add(e entry) (io.Writer, error) {
	if !e.mode.IsRegular() {
		return io.Discard, nil
	}
	if p.name != "" {
		return nil, fmt.Errorf("the raw format holds only one file, and %q matched too", p.name)
	}
	p.name = e.name
	return p.w, nil
}

func (p *rawPacker) close() error {
	if p.name == "" {
		return ErrNoRegularFile
	}
	return nil
}
