package uplink

// position is how much of the spool GitLab has.
//
// A chunk keeps its size until GitLab has answered it. GitLab takes an exact repeat for granted, so any size that it
// reports besides the chunk's end is a log that lacks earlier bytes, or one that another writer has added to.
type position struct {
	// sent and end bound the chunk on its way, and are equal if there is none.
	sent, end int64
	// shift is how much longer GitLab's log is than what was sent of the spool: another writer may have added to it,
	// or a notice may have replaced a line.
	shift int64
}

// offset returns where the next chunk goes in GitLab's log.
func (p *position) offset() int64 { return p.sent + p.shift }

// setStoredSize updates the position from the size that GitLab reports for its log.
func (p *position) setStoredSize(size int64) {
	own := size - p.shift
	switch {
	case own == p.end:
		p.sent = p.end
	case own < p.sent:
		// What is missing goes again by itself: the manager's append of the preamble may yet arrive.
		p.shift = min(p.shift, size)
		p.end = p.sent
		p.sent = size - p.shift
	default:
		p.shift = size - p.sent
	}
}

// skipChunk moves past a chunk that a notice has replaced. The size is that of GitLab's log.
func (p *position) skipChunk(size int64) {
	p.sent = p.end
	p.shift = size - p.sent
}
