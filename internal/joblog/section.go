package joblog

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	sectionStart = "start"
	sectionEnd   = "end"

	// maxClosing is the share of maxOverrun for the markers that close open sections.
	maxClosing = 700
)

var markerPattern = regexp.MustCompile(`section_(start|end):\d+:([\w.-]+)(?:\[[^\]\n]*\])?\r\x1b\[0K`)

func marker(edge string, at time.Time, name string) string {
	return fmt.Sprintf("section_%s:%d:%s\r\x1b[0K", edge, at.Unix(), name)
}

func sectionName(name string) string {
	safe := []byte(cmp.Or(name, "_"))
	for i, c := range safe {
		if !inName(c) {
			safe[i] = '_'
		}
	}
	return string(safe)
}

// openSections follows the sections in a log, the job's own included. It
// ignores those that it would have no room to close.
type openSections struct {
	names []string // outermost first
	size  int      // of their end markers
}

func (s *openSections) track(text []byte) {
	if bytes.IndexByte(text, '\r') < 0 || !bytes.Contains(text, []byte("section_")) {
		return
	}
	for _, match := range markerPattern.FindAllSubmatch(text, -1) {
		edge, name := string(match[1]), string(match[2])
		size := len("section_end:1234567890:\r\x1b[0K") + len(name)
		switch i := slices.Index(s.names, name); {
		case edge == sectionEnd && i >= 0:
			s.names = slices.Delete(s.names, i, i+1)
			s.size -= size
		case edge == sectionStart && i < 0 && s.size+size <= maxClosing:
			s.names = append(s.names, name)
			s.size += size
		}
	}
}

// closeAll returns the markers that end every open section.
func (s *openSections) closeAll(at time.Time) string {
	var markers strings.Builder
	for _, name := range slices.Backward(s.names) {
		markers.WriteString(marker(sectionEnd, at, name))
	}
	*s = openSections{}
	return markers.String()
}
