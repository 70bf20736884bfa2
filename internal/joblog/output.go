package joblog

import (
	"fmt"
	"io"
	"time"
)

const (
	timeLayout = "2006-01-02T15:04:05.000000Z "
	headerSize = len(timeLayout + "01O+")
	maxRecord  = 8 << 10   // bytes of text in one record
	maxBatch   = 128 << 10 // a batch is sent early once it is this large
)

// A source is the author of records.
type source struct {
	label     string // as in the header, such as "01O"
	isMessage bool   // the runner's messages, which are written even past the limit
}

func newSource(n StreamID, kind Kind) source {
	return source{label: fmt.Sprintf("%02x%c", uint8(n), kind)}
}

// output turns masked text into records. With timestamps a record is a header,
// text and a newline; without, it is the text as it came.
type output struct {
	w       io.Writer
	err     error
	stamped bool
	now     func() time.Time

	time  time.Time // of the batch
	stamp []byte    // time, formatted
	batch []byte

	unfinished *source // who wrote the last record, if its line goes on
	midLine    bool    // without timestamps: text stands on the last line

	limit
}

func newOutput(w io.Writer, o Options) output {
	return output{w: w, stamped: o.Timestamps, now: o.Now, limit: newLimit(o.Limit, o.Written)}
}

// setTime sets the time of the records that follow.
func (o *output) setTime() {
	o.time = o.now()
	if o.stamped {
		o.stamp = o.time.UTC().AppendFormat(o.stamp[:0], timeLayout)
	}
}

func (o *output) send() {
	if len(o.batch) == 0 {
		return
	}
	if _, err := o.w.Write(o.batch); err != nil && o.err == nil {
		o.err = err
	}
	o.batch = o.batch[:0]
}

// line writes text, which has no newline, and then ends the line or leaves it open.
func (o *output) line(src *source, text []byte, ends bool) {
	for {
		size := maxRecord
		if o.withholds(src) {
			size = maxTailRecord
		}
		part := text
		if len(text) > size {
			part = text[:wholeRunes(text[:size])]
		}
		last := len(part) == len(text)
		if !o.record(src, part, ends && last) {
			continue // the limit has just been passed: cut again, for the tail
		}
		if last {
			return
		}
		text = text[len(part):]
	}
}

// markers writes section markers, which take no room on their line.
func (o *output) markers(src *source, text string) {
	o.line(src, []byte(text), false)
	o.midLine = false
}

// endLine ends the line that src left open, if nothing has come since.
func (o *output) endLine(src *source) {
	switch {
	case o.unfinished != src:
	case o.stamped:
		o.unfinished = nil
	default:
		o.line(src, nil, true)
	}
}

// record writes one record to the log or to the tail. If this is the record
// that passes the limit, it writes the notice instead and returns false.
func (o *output) record(src *source, text []byte, ends bool) bool {
	if o.withholds(src) {
		o.tail.add(o.format(o.tail.records, src, text, ends))
		return true
	}
	start, midLine := len(o.batch), o.midLine
	o.batch = o.format(o.batch, src, text, ends)
	size := int64(len(o.batch) - start)
	if !o.admits(src, size) {
		o.batch = o.batch[:start]
		o.midLine = midLine
		o.cutOff()
		return false
	}
	o.written += size
	if o.max > 0 {
		o.open.track(text)
	}
	if len(o.batch) >= maxBatch {
		o.send()
	}
	return true
}

// format appends a record to dst, and notes the state in which it leaves the line.
func (o *output) format(dst []byte, src *source, text []byte, ends bool) []byte {
	// Readers join a continuation to the record before it, whatever its
	// stream, so a line that was interrupted goes on as a new line.
	continues := o.unfinished == src
	if o.stamped {
		flag := byte(' ')
		if continues {
			flag = '+'
		}
		dst = append(append(dst, o.stamp...), src.label...)
		dst = append(dst, flag)
	} else if o.midLine && src.isMessage && !continues {
		dst = append(dst, '\n')
	}
	dst = append(dst, text...)
	if ends || o.stamped {
		dst = append(dst, '\n')
	}
	o.unfinished = src
	o.midLine = !ends
	if ends {
		o.unfinished = nil
	}
	return dst
}
