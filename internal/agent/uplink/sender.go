package uplink

import (
	"bytes"
	"context"
	"fmt"
	"net/http"

	"github.com/berth-ci/berth/internal/gitlab"
)

// minPieceSize is the least that a line is cut to for a server that finds it too large.
const minPieceSize = 256

// sender appends the spool to GitLab's log, in chunks. When a proxy refuses one for its size or its content, it sends
// smaller ones, until only a line is left that it replaces with a notice. It is for one goroutine at a time.
type sender struct {
	spool *spool
	// appendLog returns the size of GitLab's log.
	appendLog func(ctx context.Context, offset int64, data []byte) (int64, error)
	// warning formats a line of the log.
	warning func(text string) []byte

	position position
	// limit is the size of the next chunk. It halves with a refusal, and doubles with a success.
	limit int64
	// splitLines lets a chunk end within a line that is longer than limit.
	splitLines bool
	// refusedBefore is true if the chunk on its way is as small as it can be, and has been refused once.
	refusedBefore bool
	// notice is sent instead of the chunk on its way, if it is set.
	notice []byte
	// incomplete is true once a line has been replaced.
	incomplete bool
}

// pending reports whether the spool holds anything that GitLab lacks.
func (s *sender) pending() bool { return s.position.sent < s.spool.length() }

// matchesGitLab reports whether GitLab's log is the spool, so that a checksum applies.
func (s *sender) matchesGitLab() bool { return !s.pending() && s.position.shift == 0 && !s.incomplete }

// sendPending sends what the spool holds now, and no more: keeping up with a script that never stops printing would break GitLab's rate limit.
func (s *sender) sendPending(ctx context.Context) error {
	goal := s.spool.length()
	for s.position.sent < goal {
		send := s.sendChunk
		if s.notice != nil {
			send = s.sendNotice
		}
		if err := send(ctx); err != nil {
			return err
		}
	}
	return nil
}

// sendChunk makes one append, and moves the position by GitLab's reply.
func (s *sender) sendChunk(ctx context.Context) error {
	chunk, err := s.chunk()
	if err != nil {
		return err
	}
	offset := s.position.offset()
	size, err := s.appendLog(ctx, offset, chunk)
	switch {
	case gitlab.Refused(err):
		return s.shrinkChunk(ctx, chunk, err)
	case err != nil:
		return err
	case size == offset:
		return fmt.Errorf("GitLab refused the log at offset %d, which is the size that it reports", offset)
	}
	s.position.setStoredSize(size)
	s.limit = min(2*s.limit, gitlab.MaxLogChunk)
	s.refusedBefore = false
	return nil
}

// chunk returns the chunk that is on its way, or else the next.
func (s *sender) chunk() ([]byte, error) {
	p := &s.position
	if p.end > p.sent {
		p.end = min(p.end, p.sent+gitlab.MaxLogChunk)
		return s.spool.read(p.sent, p.end)
	}
	text, err := s.unsent()
	if err != nil {
		return nil, err
	}
	text = cutToLimit(text, int(s.limit), s.splitLines)
	p.end = p.sent + int64(len(text))
	return text, nil
}

// unsent returns the start of what GitLab lacks, as much as one append may hold.
func (s *sender) unsent() ([]byte, error) {
	return s.spool.read(s.position.sent, min(s.spool.length(), s.position.sent+gitlab.MaxLogChunk))
}

// cutToLimit returns the whole lines that fit the limit. If there is none, it returns the first line or a piece of that.
func cutToLimit(text []byte, limit int, splitLines bool) []byte {
	if len(text) <= limit {
		return text
	}
	if last := bytes.LastIndexByte(text[:limit], '\n'); last >= 0 {
		return text[:last+1]
	}
	line := firstLine(text)
	if splitLines {
		return line[:min(len(line), max(limit, minPieceSize))]
	}
	return line
}

func firstLine(text []byte) []byte {
	if end := bytes.IndexByte(text, '\n'); end >= 0 {
		return text[:end+1]
	}
	return text
}

// shrinkChunk prepares a smaller try after a refusal. It fails if even an empty append is refused, since the chunk is then not the cause.
func (s *sender) shrinkChunk(ctx context.Context, chunk []byte, refusal error) error {
	offset := s.position.offset()
	size, err := s.appendLog(ctx, offset, nil)
	if err != nil {
		s.refusedBefore = false
		return err
	}
	if size != offset { // an earlier try arrived, and its answer was lost
		s.refusedBefore = false
		s.position.setStoredSize(size)
		return nil
	}

	s.limit = int64(max(len(chunk)/2, 1))
	s.splitLines = gitlab.StatusCode(refusal) == http.StatusRequestEntityTooLarge
	switch {
	case len(cutToLimit(chunk, int(s.limit), s.splitLines)) < len(chunk):
		s.position.end = s.position.sent
	case !s.refusedBefore:
		s.refusedBefore = true
	default:
		return s.replaceLine(refusal)
	}
	return nil
}

// replaceLine prepares a notice to send instead of what is left of the line.
func (s *sender) replaceLine(refusal error) error {
	text, err := s.unsent()
	if err != nil {
		return err
	}
	lost := len(firstLine(text))
	s.position.end = s.position.sent + int64(lost)
	s.notice = s.warning(fmt.Sprintf("%d bytes of the log are missing here: GitLab, or a proxy before it, keeps answering them with status %d",
		lost, gitlab.StatusCode(refusal)))
	if !s.spool.beginsLine(s.position.sent) {
		s.notice = append([]byte("\n"), s.notice...)
	}
	return nil
}

func (s *sender) sendNotice(ctx context.Context) error {
	size, err := s.appendLog(ctx, s.position.offset(), s.notice)
	if err != nil {
		return err
	}
	s.position.skipChunk(size)
	s.notice = nil
	s.refusedBefore = false
	s.incomplete = true
	return nil
}
