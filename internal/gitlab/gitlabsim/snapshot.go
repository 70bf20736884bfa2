package gitlabsim

import (
	"bytes"
	"regexp"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
)

// Snapshot is a job at one moment. It shares the bytes of Trace and Artifacts with the server: do not change them.
type Snapshot struct {
	State         gitlab.State
	FailureReason gitlab.FailureReason // only if State is failed
	ExitCode      int
	// Trace is the log as it was sent.
	Trace    []byte
	Checksum ChecksumResult
	// Artifacts are the uploads by type, such as "archive" or "junit".
	Artifacts map[string][]byte

	Queued, Accepted, Finished time.Time
	// FinalUpdates counts the final states from a runner that were applied, and Updates the reports of "running".
	FinalUpdates, Updates int
	// SystemID is that of the manager which took the job.
	SystemID string
	// Session is the web terminal that it offered, or nil.
	Session *gitlab.Session
	// SessionFeature and TerminalFeature are what that request said of those features.
	SessionFeature, TerminalFeature bool
}

// ChecksumResult says how the stored log compares with the checksum and size in the final update.
type ChecksumResult int

// The values of ChecksumResult.
const (
	ChecksumNone ChecksumResult = iota
	ChecksumMatched
	ChecksumMismatched
)

func (c ChecksumResult) String() string {
	return [...]string{"none sent", "matched", "mismatched"}[c]
}

// A stamp is a time, a stream such as "01E", and "+" if the record continues that stream's last line.
const stampSize, streamOffset = 32, 28

var (
	stamp         = regexp.MustCompile(`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z [0-9a-f]{2}[OE][ +]`)
	sectionMarker = regexp.MustCompile(`section_(start|end):\d+:[\w.-]+(\[[^\]]*\])?\r\x1b\[0K`)
	escape        = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`)
)

// Lines returns the log as a reader sees it: continuations joined, and no stamps, colours or section markers.
// Text that a carriage return would overwrite is kept, so that a search for a leaked secret finds it.
func (s Snapshot) Lines() []string {
	var lines []string
	for _, joined := range joinRecords(s.Trace) {
		line := string(joined)
		if strings.Contains(line, "\x1b") {
			unmarked := sectionMarker.ReplaceAllString(line, "")
			hadMarker := unmarked != line
			line = escape.ReplaceAllString(unmarked, "")
			if line == "" && hadMarker {
				continue
			}
		}
		lines = append(lines, strings.TrimRight(line, "\r"))
	}
	return lines
}

// Text returns Lines, each ended by a newline.
func (s Snapshot) Text() string { return strings.Join(append(s.Lines(), ""), "\n") }

func joinRecords(trace []byte) [][]byte {
	var lines [][]byte
	lastLine := map[string]int{} // by stream
	for record := range bytes.Lines(trace) {
		record = bytes.TrimSuffix(record, []byte("\n"))
		if !stamp.Match(record[:min(len(record), stampSize)]) {
			lines = append(lines, record)
			continue
		}
		stream := string(record[streamOffset : stampSize-1])
		continues := record[stampSize-1] == '+'
		text := record[stampSize:]
		if last, found := lastLine[stream]; found && continues {
			lines[last] = append(lines[last], text...)
			continue
		}
		lastLine[stream] = len(lines)
		lines = append(lines, text[:len(text):len(text)]) // so that a continuation never writes into the trace
	}
	return lines
}
