package uplink

import "github.com/berth-ci/berth/internal/gitlab"

// position is how much of the spool GitLab has.
//
// A chunk keeps its size until GitLab has answered it. GitLab takes an exact repeat for granted, so any size that it
// reports besides the chunk's end is a log that lacks earlier bytes, or one that another writer has added to.
type position struct {
	// sent and end bound the chunk on its way, and are equal if there is none.
	sent, end int64
	// foreign counts the bytes that another writer put in the log.
	foreign int64
}

// next returns the part of a spool of that length which is to be sent.
func (p *position) next(length int64) (from, to int64) {
	if p.end == p.sent {
		p.end = length
	}
	p.end = min(p.end, p.sent+gitlab.MaxLogChunk)
	return p.sent, p.end
}

// stored moves to the size that GitLab reports.
func (p *position) stored(size int64) {
	switch own := size - p.foreign; {
	case own == p.end:
		p.sent = p.end
	case own < p.sent:
		// What is missing goes again by itself: the manager's append of the preamble may yet arrive.
		p.foreign = min(p.foreign, size)
		p.sent, p.end = size-p.foreign, p.sent
	default:
		p.foreign = size - p.sent
	}
}
