// Package joblog formats a job's log the way GitLab reads it: secrets masked,
// lines stamped, stages in collapsible sections, and all within a size limit.
package joblog

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Options say how a log is written.
type Options struct {
	Secrets       []string         // exact values to hide; empty ones are ignored
	TokenPrefixes []string         // hide what follows these, as well as GitLab's own prefixes
	AddsMasks     bool             // hide each value that the Commands streams print after "::add-mask::"
	Timestamps    bool             // begin each record with its time and stream
	Sections      bool             // write the markers of collapsible sections
	Limit         int64            // bytes of output; 0 means no limit
	Written       int64            // bytes that the log already holds, counted against Limit
	Now           func() time.Time // nil means time.Now
}

// A Log merges a job's output and the runner's messages. It and its streams
// are safe for concurrent use.
type Log struct {
	patterns  patterns
	addsMasks bool
	sections  bool

	mu      sync.Mutex
	out     output
	added   addedMasks
	streams []*Stream
	runner  source // of messages and markers

	avoidsCoverage atomic.Bool
}

// New returns a log that writes to w. Each write to w holds whole records, and
// no two overlap in time. w must not call back into the log.
func New(w io.Writer, o Options) *Log {
	if o.Now == nil {
		o.Now = time.Now
	}
	runner := newSource(Runner, Stdout)
	runner.isMessage = true
	return &Log{
		patterns:  newPatterns(o.Secrets, o.TokenPrefixes),
		addsMasks: o.AddsMasks,
		sections:  o.Sections,
		out:       newOutput(w, o),
		runner:    runner,
	}
}

// Mask hides in text what the log would, with the masks that scripts have added so far.
func (l *Log) Mask(text string) string {
	secrets := l.patterns.secrets
	if added := l.added.list(); len(added) > 0 {
		secrets = slices.Concat(secrets, added)
	}
	return Mask(text, secrets, l.patterns.tokenPrefixes)
}

// A style is how one kind of message looks.
type style struct{ colour, label string }

const resetColour = "\x1b[0;m"

var (
	plainStyle   = style{}
	titleStyle   = style{colour: "\x1b[36;1m"}
	successStyle = style{colour: "\x1b[32;1m"}
	warningStyle = style{colour: "\x1b[0;33m", label: "WARNING: "}
	errorStyle   = style{colour: "\x1b[31;1m", label: "ERROR: "}
)

// colourLine colours one line. Each is coloured by itself, since a reader may be shown only some.
func (s style) colourLine(line string) string {
	if s.colour == "" {
		return line
	}
	return s.colour + line + resetColour
}

// Printf writes a message of the runner's own. Like all messages it is masked,
// may span lines, begins on a new line and needs no final newline.
func (l *Log) Printf(format string, args ...any) {
	l.writeMessage("", plainStyle, fmt.Sprintf(format, args...))
}

// Successf writes a message in bold green.
func (l *Log) Successf(format string, args ...any) {
	l.writeMessage("", successStyle, fmt.Sprintf(format, args...))
}

// Warnf writes a message in yellow, after "WARNING: ".
func (l *Log) Warnf(format string, args ...any) {
	l.writeMessage("", warningStyle, fmt.Sprintf(format, args...))
}

// Errorf writes a message in bold red, after "ERROR: ".
func (l *Log) Errorf(format string, args ...any) {
	l.writeMessage("", errorStyle, fmt.Sprintf(format, args...))
}

// writeMessage writes a message, which opens the named section unless that is empty.
func (l *Log) writeMessage(section string, s style, text string) {
	text = s.label + strings.TrimSuffix(l.Mask(text), "\n")
	if l.avoidsCoverage.Load() {
		text = withoutCoverage(text)
	}
	l.update(func() {
		var lead string
		if section != "" {
			lead = marker(sectionStart, l.out.time, section)
		}
		for line := range strings.SplitSeq(text, "\n") {
			l.out.line(&l.runner, []byte(lead+s.colourLine(line)), true)
			lead = ""
		}
	})
}

// Section opens a collapsible section under a title, and returns the function
// that closes it, once. Characters that GitLab does not allow in a name become
// underscores. Without Options.Sections there is only the title.
func (l *Log) Section(name, title string) (end func()) { return l.section(name, "", title) }

// CollapsedSection is a Section that GitLab shows closed.
func (l *Log) CollapsedSection(name, title string) (end func()) {
	return l.section(name, "[collapsed=true]", title)
}

func (l *Log) section(name, options, title string) (end func()) {
	if !l.sections {
		l.writeMessage("", titleStyle, title)
		return func() {}
	}
	name = sectionName(l.Mask(name))
	l.writeMessage(name+options, titleStyle, title)
	return sync.OnceFunc(func() {
		l.update(func() { l.out.markers(&l.runner, marker(sectionEnd, l.out.time, name)) })
	})
}

// Finish flushes every stream and, if the limit was passed, writes the last
// lines that were left out. From then on messages are written even past the
// limit, so that the job's result always shows.
func (l *Log) Finish() {
	l.update(func() {
		for _, s := range l.streams {
			s.flushLocked()
		}
		l.out.finish()
	})
}

// Err returns the first error of the underlying writer.
func (l *Log) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.out.err
}

// update runs write under the lock, and sends its records as one batch.
func (l *Log) update(write func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.out.setTime()
	write()
	l.out.send()
}

// EndsAtRecord reports whether text that a Log has written ends with a line or a section's marker, as each of its writes does.
func EndsAtRecord(text []byte) bool {
	return bytes.HasSuffix(text, []byte("\n")) || bytes.HasSuffix(text, []byte("\r\x1b[0K"))
}
