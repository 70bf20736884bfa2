package joblog

import (
	"bytes"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
)

// addMask is what a script prints before a value, to hide that value from then on.
const addMask = "::add-mask::"

// These bound the values that a job's scripts add. Each new one rebuilds the matcher for all of them.
const (
	maxAddedMasks = 1000
	maxAddedSize  = 256 << 10
)

// inMaskValue reports whether a value goes on. It ends with its line or its colour.
func inMaskValue(c byte) bool { return c != '\n' && c != '\r' && c != '\x1b' }

var addMaskAndValue = regexp.MustCompile(addMask + `[^\n\r\x1b]+`)

// HideMaskValues returns text that can be printed without adding a mask, such as the command that is about to add one.
func HideMaskValues(text string) string {
	return addMaskAndValue.ReplaceAllLiteralString(text, addMask+masked)
}

// addedMasks are the values that scripts have added. The log's lock guards it, except for list.
type addedMasks struct {
	values atomic.Pointer[[]string]
	size   int
	// compiled is nil from each addition until it is needed.
	compiled *matcher
	// overflowed means that a value did not fit. Any output may then hold it.
	overflowed     bool
	reportOverflow sync.Once
}

func (a *addedMasks) list() []string {
	if values := a.values.Load(); values != nil {
		return *values
	}
	return nil
}

func (a *addedMasks) add(value string) {
	values := a.list()
	switch {
	case value == "", value == masked, slices.Contains(values, value):
	case len(values) == maxAddedMasks, a.size+len(value) > maxAddedSize:
		a.overflowed = true
	default:
		values = append(values, value)
		a.values.Store(&values)
		a.size += len(value)
		a.compiled = nil
	}
}

// matcher returns nil while there are no values. Nodes are numbered in the order of the values, so a state of an earlier matcher holds in a later one.
func (a *addedMasks) matcher() *matcher {
	if a.compiled == nil && a.size > 0 {
		a.compiled = newMatcher(a.list(), nil)
	}
	return a.compiled
}

// scanAdded marks the added values in window[from:] for hiding. It returns how many of the last bytes could still grow into one.
func (m *masker) scanAdded(from int) int32 {
	if m.added == nil {
		return 0
	}
	if m.addsMasks {
		m.findMaskValues(from)
	}
	added := m.added.matcher()
	if added == nil {
		return 0
	}
	m.addedState = added.scan(m.addedState, m.window, from, m.found)
	return added.nodes[m.addedState].partial
}

// findMaskValues hides and adds the value after each addMask that ends in window[from:].
func (m *masker) findMaskValues(from int) {
	if m.maskValue.end == from {
		m.readMaskValue()
	}
	for {
		at := max(from-len(addMask)+1, m.maskValue.end, 0)
		i := bytes.Index(m.window[at:], []byte(addMask))
		if i < 0 {
			return
		}
		start := at + i + len(addMask)
		m.maskValue = span{start, start}
		m.readMaskValue()
	}
}

// readMaskValue reads on in the latest value, and adds it if it has ended.
func (m *masker) readMaskValue() {
	from := m.maskValue.end
	m.maskValue = m.extend(m.maskValue, inMaskValue)
	if len(m.maskText) <= maxAddedSize {
		m.maskText = append(m.maskText, m.window[from:m.maskValue.end]...)
	}
	if m.maskValue.end < len(m.window) {
		m.addMaskValue()
	}
}

func (m *masker) addMaskValue() {
	if len(m.maskText) > 0 {
		m.added.add(string(bytes.TrimSpace(m.maskText)))
	}
	m.maskText = nil
}

// reportOverflow says, once, why the log has no more output.
func (l *Log) reportOverflow() {
	l.added.reportOverflow.Do(func() {
		l.Errorf("The job has added more than %d masks or %d KiB of them. The rest of its output is left out, since it may hold a secret",
			maxAddedMasks, maxAddedSize>>10)
	})
}
