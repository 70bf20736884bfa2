package archive

import (
	"archive/zip"
	"bytes"
	"io"

	"github.com/klauspost/compress/flate"
)

const (
	chunkSize     = 256 << 10
	deflateWindow = 32 << 10
)

// deflatePacker writes a zip on several cores. It cuts each file into chunks, which are compressed side by side
// and still join into one deflate stream, since each knows the bytes before it.
type deflatePacker struct {
	zip *zip.Writer
	// plain takes the present entry's content, for its checksum and size, and packed takes its compressed bytes.
	plain, packed io.Writer

	compressors chan *flate.Writer
	current     *chunk
	// queue holds the submitted chunks, in the archive's order.
	queue chan *chunk
	// broken means that a chunk could not be written, and so none after it can.
	broken bool
}

// chunk is a part of a file that is compressed by itself.
type chunk struct {
	// header is nil unless the chunk begins an entry.
	header         *zip.FileHeader
	history, plain []byte
	packed         bytes.Buffer
	done           chan struct{}
}

type nopCloser struct{ io.Writer }

func (nopCloser) Close() error { return nil }

func newDeflatePacker(w io.Writer, level Level, comment string) (packer, error) {
	p := &deflatePacker{
		zip:         zip.NewWriter(w),
		compressors: make(chan *flate.Writer, workers()),
		queue:       make(chan *chunk, 8+4*workers()),
	}
	p.zip.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) {
		p.packed = w
		return nopCloser{io.Discard}, nil
	})
	for range cap(p.compressors) {
		c, err := flate.NewWriter(nil, level.deflate())
		if err != nil {
			return nil, err
		}
		p.compressors <- c
	}
	return p, p.zip.SetComment(comment)
}

func (p *deflatePacker) add(e entry) (io.Writer, error) {
	if err := p.nextChunk(zipHeader(e, zip.Deflate)); err != nil {
		return nil, err
	}
	_, err := p.Write([]byte(e.target))
	return p, err
}

func (p *deflatePacker) Write(content []byte) (int, error) {
	for rest := content; len(rest) > 0; {
		if len(p.current.plain) == chunkSize {
			if err := p.nextChunk(nil); err != nil {
				return 0, err
			}
		}
		n := min(len(rest), chunkSize-len(p.current.plain))
		p.current.plain = append(p.current.plain, rest[:n]...)
		rest = rest[n:]
	}
	return len(content), nil
}

// nextChunk submits the current chunk and begins the next: of a new entry, or with a nil header, of the same.
// If the queue is full, it writes the oldest chunk and reuses its buffers.
func (p *deflatePacker) nextChunk(header *zip.FileHeader) error {
	full := p.current
	endsEntry := header != nil
	p.submit(endsEntry)

	next := &chunk{}
	if len(p.queue) == cap(p.queue) {
		next = <-p.queue
		if err := p.writeChunk(next); err != nil {
			p.broken = true
			return err
		}
	}
	next.header = header
	next.history = next.history[:0]
	next.plain = next.plain[:0]
	p.current = next
	if header == nil {
		next.history = append(next.history, full.plain[chunkSize-deflateWindow:]...)
	}
	return nil
}

// submit queues the current chunk, and starts compressing it.
func (p *deflatePacker) submit(endsEntry bool) {
	chunk := p.current
	if chunk == nil {
		return
	}
	p.current = nil
	chunk.done = make(chan struct{})
	p.queue <- chunk
	go func() {
		defer close(chunk.done)
		c := <-p.compressors
		defer func() { p.compressors <- c }()
		chunk.packed.Reset()
		c.ResetDict(&chunk.packed, chunk.history)
		finish := c.Flush
		if endsEntry {
			finish = c.Close
		}
		_, _ = c.Write(chunk.plain) // a buffer takes all
		_ = finish()
	}()
}

// writeChunk waits for a chunk to be compressed, and writes it to the zip.
func (p *deflatePacker) writeChunk(chunk *chunk) (err error) {
	<-chunk.done
	if chunk.header != nil {
		if p.plain, err = p.zip.CreateHeader(chunk.header); err != nil {
			return err
		}
		if chunk.header.Mode().IsDir() {
			return nil
		}
	}
	if _, err := p.plain.Write(chunk.plain); err != nil {
		return err
	}
	_, err = chunk.packed.WriteTo(p.packed)
	return err
}

func (p *deflatePacker) close() error {
	if p.broken {
		return nil
	}
	p.submit(true)
	for len(p.queue) > 0 {
		if err := p.writeChunk(<-p.queue); err != nil {
			return err
		}
	}
	return p.zip.Close()
}
