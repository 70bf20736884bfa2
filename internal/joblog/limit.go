package joblog

import (
	"bytes"
	"fmt"
	"unicode/utf8"
)

const (
	maxOverrun    = 3 << 10 // section ends, notice and tail together stay below this
	maxTail       = 2 << 10
	maxTailRecord = 512 // long lines are cut finely, so that their ends fit in the tail
)

// limit is the part of an output that keeps the log to its size.
type limit struct {
	max, written int64
	exceeded     bool
	finished     bool
	open         openSections
	tail         tail
}

// newLimit returns a limit of size bytes. A log that is already too long is assumed to have the notice.
func newLimit(size, written int64) limit {
	return limit{max: size, written: written, exceeded: size > 0 && written > size}
}

// exempts reports whether the limit does not apply to src.
func (l *limit) exempts(src *source) bool { return l.max <= 0 || l.finished && src.isMessage }

// withholds reports whether src's records go to the tail instead of the log.
func (l *limit) withholds(src *source) bool { return l.exceeded && !l.exempts(src) }

// admits reports whether a record of that size still fits.
func (l *limit) admits(src *source, size int64) bool {
	return l.exempts(src) || l.written+size <= l.max
}

// cutOff writes the notice, outside every section so that none can hide it.
func (o *output) cutOff() {
	src := newSource(Runner, Stdout)
	src.isMessage = true
	notice := fmt.Sprintf("The job's log exceeded limit of %d bytes, set by the runner's output_limit. "+
		"The job goes on, and its last lines follow when it ends.", o.max)
	text := o.open.closeAll(o.time) + warningStyle.colourLine(warningStyle.label+notice)
	start := len(o.batch)
	o.batch = o.format(o.batch, &src, []byte(text), true)
	o.written += int64(len(o.batch) - start)
	o.exceeded = true
}

// finish writes the tail, and lifts the limit for the runner's own lines.
func (o *output) finish() {
	if o.exceeded && !o.finished {
		room := min(maxTail, o.max+maxOverrun-1-o.written)
		o.batch = append(o.batch, o.tail.last(int(room), o.stamped)...)
		o.unfinished, o.midLine = nil, false
	}
	o.finished = true
}

// A tail keeps the latest of the records that were left out.
type tail struct{ records []byte }

// add takes the records with one more appended, and forgets the old ones now and then.
func (t *tail) add(records []byte) {
	if keep := 2 * maxTail; len(records) > 4*keep {
		records = records[:copy(records, records[len(records)-keep:])]
	}
	t.records = records
}

// last returns at most size bytes that begin and end a line. They hold no
// section markers, whose other halves may be lost.
func (t *tail) last(size int, stamped bool) []byte {
	text := t.records
	if len(text) > 0 && text[len(text)-1] != '\n' {
		text = append(text, '\n')
	}
	if size <= 0 {
		return nil
	}
	if len(text) > size {
		text = text[len(text)-size-1:]
		if _, rest, _ := bytes.Cut(text, []byte("\n")); len(rest) > 0 || stamped {
			text = rest
		} else { // one long line: keep its end
			text = text[1:]
			for !utf8.RuneStart(text[0]) {
				text = text[1:]
			}
		}
	}
	if stamped && len(text) > 0 {
		text[headerSize-1] = ' '
	}
	return markerPattern.ReplaceAll(text, nil)
}
