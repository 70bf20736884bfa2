package guest

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"io"
	"strings"
	"sync"

	"github.com/berth-ci/berth/internal/version"
)

// Marker begins each reply of one script. A word and its text follow, to the end of the line.
type Marker string

// NewMarker returns a marker that no other output holds by chance.
func NewMarker() Marker { return Marker("berth-reply-" + rand.Text() + ":") }

// The first words of replies.
const (
	wordDir     = "dir"
	wordNoAgent = "no-agent"
	wordResult  = "result"
)

// Reply is what a stage's script has said. It is zero if the driver has not run the script, or has kept its output.
type Reply struct {
	// WorkingDir is where the script has started.
	WorkingDir string
	// NeedsAgent is set if the guest has no agent of this release. The stage has then done nothing.
	NeedsAgent *Platform
	Result     *Result
}

// Platform is a system and an architecture, as Go names them.
type Platform struct{ OS, Arch string }

func (p Platform) String() string { return p.OS + "/" + p.Arch }

// parsePlatform reads the output of `uname -sm`.
func parsePlatform(uname string) Platform {
	system, machine, _ := strings.Cut(strings.ToLower(uname), " ")
	return Platform{system, version.ArchitectureOf(machine)}
}

// maxReply bounds what is held of one reply.
const maxReply = 1 << 20

// Replies takes the replies out of a script's output. It is safe for concurrent use.
type Replies struct {
	marker []byte

	mu      sync.Mutex
	reply   Reply
	filters []*filter
}

// NewReplies returns a reader of the replies that begin with the marker.
func NewReplies(marker Marker) *Replies { return &Replies{marker: []byte(marker)} }

// Filter returns a writer that passes on all but the replies. A driver may send those to either of its streams.
func (r *Replies) Filter(to io.Writer) io.Writer {
	f := &filter{replies: r, to: to}
	r.filters = append(r.filters, f)
	return f
}

// Finish passes on what the filters hold back, and returns what the script has said.
func (r *Replies) Finish() Reply {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, f := range r.filters {
		if line, isReply := bytes.CutPrefix(f.held, r.marker); isReply {
			r.add(string(line))
		} else {
			f.pass(f.held)
		}
		f.held = nil
	}
	return r.reply
}

// add reads one reply, and ignores one that is damaged. A terminal may have added a carriage return.
func (r *Replies) add(line string) {
	word, text, _ := strings.Cut(strings.TrimSpace(line), " ")
	switch word {
	case wordDir:
		r.reply.WorkingDir = text
	case wordNoAgent:
		r.reply.NeedsAgent = new(parsePlatform(text))
	case wordResult:
		var result Result
		if json.NewDecoder(base64.NewDecoder(base64.StdEncoding, strings.NewReader(text))).Decode(&result) == nil {
			r.reply.Result = &result
		}
	}
}

// filter is one stream of the output.
type filter struct {
	replies *Replies
	to      io.Writer
	// held is a reply that has not ended, or what may turn out to begin one.
	held []byte
}

func (f *filter) Write(p []byte) (int, error) {
	r := f.replies
	r.mu.Lock()
	defer r.mu.Unlock()
	rest := append(f.held, p...) //nolint:gocritic // held is replaced below
	for {
		at := bytes.Index(rest, r.marker)
		if at < 0 {
			at = len(rest) - overlap(rest, r.marker)
		}
		f.pass(rest[:at])
		rest = rest[at:]
		line, after, hasEnded := bytes.Cut(rest, []byte("\n"))
		if !hasEnded {
			break
		}
		r.add(string(line[len(r.marker):]))
		rest = after
	}
	f.held = bytes.Clone(rest[:min(len(rest), maxReply)])
	return len(p), nil
}

func (f *filter) pass(text []byte) {
	if len(text) > 0 {
		_, _ = f.to.Write(text) // the log keeps its own error
	}
}

// overlap returns the length of the longest start of the marker that ends the text.
func overlap(text, marker []byte) int {
	size := min(len(text), len(marker))
	for !bytes.HasSuffix(text, marker[:size]) {
		size--
	}
	return size
}
