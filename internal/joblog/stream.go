package joblog

import (
	"bytes"
	"slices"
	"unicode/utf8"
)

// A StreamID tells a reader where a line came from.
type StreamID uint8

// The streams of every job.
const (
	Runner   StreamID = 0
	Commands StreamID = 1
	Services StreamID = 0x0f
)

// A Kind is standard output or standard error.
type Kind byte

// The kinds, as a record's header spells them.
const (
	Stdout Kind = 'O'
	Stderr Kind = 'E'
)

// chunkSize is how much of a write is masked at a time, which bounds the buffers.
const chunkSize = 32 << 10

// A Stream takes the output of one process at a time.
type Stream struct {
	log     *Log
	source  source
	masker  masker
	pending []byte // masked text of the unfinished line
}

// Stream returns the stream with that number and kind, the same one each time.
func (l *Log) Stream(n StreamID, kind Kind) *Stream {
	l.mu.Lock()
	defer l.mu.Unlock()
	src := newSource(n, kind)
	for _, s := range l.streams {
		if s.source == src {
			return s
		}
	}
	s := &Stream{log: l, source: src, masker: newMasker(l.patterns.matcher())}
	s.masker.added = &l.added
	s.masker.addsMasks = l.addsMasks && n == Commands
	l.streams = append(l.streams, s)
	return s
}

// Write adds p to the log, and never fails. It holds back only what could
// still become a secret, a part of a character and, with timestamps, an
// unfinished line until that has a carriage return or fills a record.
func (s *Stream) Write(p []byte) (int, error) {
	var overflowed bool
	s.log.update(func() {
		for chunk := range slices.Chunk(p, chunkSize) {
			s.pending = s.masker.mask(s.pending, chunk)
			s.writePendingLocked()
		}
		overflowed = s.log.added.overflowed
	})
	if overflowed {
		s.log.reportOverflow()
	}
	return len(p), nil
}

// Flush writes what is held back and ends the line, as at the end of a script.
// The stream stays usable, but a secret is not recognised across a Flush.
func (s *Stream) Flush() { s.log.update(s.flushLocked) }

func (s *Stream) flushLocked() {
	s.pending = s.masker.flush(s.pending)
	s.writePendingLocked()
	out := &s.log.out
	if len(s.pending) > 0 {
		out.line(&s.source, s.pending, true)
	}
	out.endLine(&s.source)
	s.pending = nil
}

// writePendingLocked passes on the pending text that is ready.
func (s *Stream) writePendingLocked() {
	if s.log.added.overflowed {
		s.pending = nil
	}
	out, text := &s.log.out, s.pending
	for {
		i := bytes.IndexByte(text, '\n')
		if i < 0 {
			break
		}
		out.line(&s.source, text[:i], true)
		text = text[i+1:]
	}
	if !out.stamped || len(text) > maxRecord || bytes.IndexByte(text, '\r') >= 0 {
		if n := wholeRunes(text); n > 0 {
			out.line(&s.source, text[:n], false)
			text = text[n:]
		}
	}
	s.pending = s.pending[:copy(s.pending, text)]
}

// wholeRunes returns the length of text without a character that is cut off at its end.
func wholeRunes(text []byte) int {
	for i := len(text) - 1; i >= 0 && i > len(text)-utf8.UTFMax; i-- {
		if utf8.RuneStart(text[i]) {
			if !utf8.FullRune(text[i:]) {
				return i
			}
			break
		}
	}
	return len(text)
}
