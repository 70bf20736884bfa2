package joblog

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
	"strings"
	"sync"
)

const masked = "[MASKED]"

// defaultTokenPrefixes begin the credentials that GitLab issues.
var defaultTokenPrefixes = []string{
	"glpat-", "gloas-", "gldt-", "glrt-", "glrtr-", "glcbt-", "glptt-", "glft-",
	"glimt-", "glagent-", "glsoat-", "glffct-", "gltok-", "_gitlab_session=",
}

// secretParams are the URL parameters whose values are hidden, in any letter case.
var secretParams = []string{
	"private_token", "authenticity_token", "rss_token",
	"x-amz-signature", "x-amz-credential", "x-amz-security-token",
}

// lookBehind is enough text to recognise the longest of secretParams.
const lookBehind = len("&x-amz-security-token")

// Mask hides in text what a Stream would: the secrets, the values of URL
// parameters that carry credentials, and whatever follows one of the given or
// default token prefixes. It searches for each secret by itself, since a
// matcher for them takes thirty times their size and pays off only in a stream.
func Mask(text string, secrets, tokenPrefixes []string) string {
	holdsAny := func(patterns []string) bool {
		return slices.ContainsFunc(patterns, func(pattern string) bool { return strings.Contains(text, pattern) })
	}
	spans := findSecrets(text, secrets)
	// Most texts are names with nothing to hide.
	if len(spans) == 0 && !strings.Contains(text, "=") && !holdsAny(tokenPrefixes) && !holdsAny(defaultTokenPrefixes) {
		return text
	}
	m := newMasker(compile(nil, tokenPrefixes))
	m.spans = spans
	return string(m.flush(m.mask(nil, []byte(text))))
}

// findSecrets returns at most one span for each byte of text, however many secrets begin there.
func findSecrets(text string, secrets []string) []span {
	var ends []int // of the longest secret that begins at each byte
	for _, secret := range secrets {
		for start := range occurrences(text, secret) {
			if ends == nil {
				ends = make([]int, len(text))
			}
			ends[start] = max(ends[start], start+len(secret))
		}
	}
	var spans []span
	for start, end := range ends {
		if end > 0 {
			spans = append(spans, span{start, end})
		}
	}
	return spans
}

// occurrences yields where secret begins in text. Of the later ones that overlap
// an occurrence it yields only the last, which hides the rest, in linear time.
func occurrences(text, secret string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for from := 0; secret != ""; {
			offset := strings.Index(text[from:], secret)
			if offset < 0 || !yield(from+offset) {
				return
			}
			start := from + offset
			overlapping := text[start:min(start+2*len(secret)-1, len(text))]
			if last := strings.LastIndex(overlapping, secret); last > 0 && !yield(start+last) {
				return
			}
			from = start + len(secret)
		}
	}
}

func compile(secrets, tokenPrefixes []string) *matcher {
	return newMatcher(secrets, slices.Concat(tokenPrefixes, defaultTokenPrefixes))
}

// patterns are what a Log hides. Only its streams need a matcher, and a manager's logs have none.
type patterns struct {
	secrets, tokenPrefixes []string
	matcher                func() *matcher
}

func newPatterns(secrets, tokenPrefixes []string) patterns {
	return patterns{secrets, tokenPrefixes, sync.OnceValue(func() *matcher { return compile(secrets, tokenPrefixes) })}
}

// A span is a range of a masker's window that must be hidden.
type span struct{ start, end int }

// A masker hides secrets in one stream. All rules look at the original text,
// and spans that overlap become one mask, so hiding one secret never uncovers
// part of another.
type masker struct {
	patterns *matcher
	state    int32

	window []byte // a little settled text, then the text held back
	done   int    // window[:done] has been passed on or hidden
	spans  []span // found, but not yet passed

	// The latest token and parameter value. One that reaches the end of the
	// window may go on in the next write.
	token, param span

	// added is nil outside a Log, and addsMasks means that this stream may add to it.
	added      *addedMasks
	addedState int32
	addsMasks  bool
	// maskValue is the latest value after addMask, and maskText all of it while it may go on.
	maskValue span
	maskText  []byte
}

func newMasker(patterns *matcher) masker {
	return masker{patterns: patterns, token: span{-1, -1}, param: span{-1, -1}, maskValue: span{-1, -1}}
}

// mask takes in p and appends to dst all text that can no longer become a secret.
func (m *masker) mask(dst, p []byte) []byte {
	from := len(m.window)
	m.window = append(m.window, p...)
	if m.token.end == from {
		m.token = m.extend(m.token, inToken)
	}
	if m.param.end == from {
		m.param = m.extend(m.param, inParamValue)
	}
	m.state = m.patterns.scan(m.state, m.window, from, m.found)
	m.findParams(from)
	partial := max(m.patterns.nodes[m.state].partial, m.scanAdded(from))
	dst = m.settle(dst, len(m.window)-int(partial))
	m.slide()
	return dst
}

// flush appends the text held back to dst, and starts afresh.
func (m *masker) flush(dst []byte) []byte {
	dst = m.settle(dst, len(m.window))
	m.addMaskValue()
	fresh := newMasker(m.patterns)
	fresh.added, fresh.addsMasks = m.added, m.addsMasks
	*m = fresh
	return dst
}

func (m *masker) found(end int, n *node) {
	if n.secret > 0 {
		m.spans = append(m.spans, span{end - int(n.secret), end})
	}
	if n.prefix && end > m.token.end {
		m.token = m.extend(span{end, end}, inToken)
	}
}

func (m *masker) findParams(from int) {
	for {
		i := bytes.IndexByte(m.window[from:], '=')
		if i < 0 {
			return
		}
		from += i + 1
		if endsInSecretParam(m.window[:from-1]) {
			m.param = m.extend(span{from, from}, inParamValue)
		}
	}
}

// extend grows s over the bytes that belong to it, and marks it for hiding.
func (m *masker) extend(s span, belongs func(byte) bool) span {
	end := s.end
	for s.end < len(m.window) && belongs(m.window[s.end]) {
		s.end++
	}
	if s.end > end {
		m.spans = append(m.spans, s)
	}
	return s
}

// settle appends window[done:safe] to dst, masked. No new span may begin before safe.
func (m *masker) settle(dst []byte, safe int) []byte {
	slices.SortFunc(m.spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	passed := 0
	for _, s := range m.spans {
		if s.start >= m.done {
			if s.start > safe {
				break
			}
			dst = append(dst, m.window[m.done:s.start]...)
			dst = append(dst, masked...)
		}
		m.done = max(m.done, s.end)
		passed++
	}
	m.spans = slices.Delete(m.spans, 0, passed)
	if m.done < safe {
		dst = append(dst, m.window[m.done:safe]...)
		m.done = safe
	}
	return dst
}

// slide drops the settled text from the window.
func (m *masker) slide() {
	n := min(m.done, len(m.window)-lookBehind)
	if n <= 0 {
		return
	}
	shift := func(s span) span { return span{max(s.start-n, -1), max(s.end-n, -1)} }
	m.window = m.window[:copy(m.window, m.window[n:])]
	m.done -= n
	m.token, m.param, m.maskValue = shift(m.token), shift(m.param), shift(m.maskValue)
	for i, s := range m.spans {
		m.spans[i] = shift(s)
	}
}

func endsInSecretParam(text []byte) bool {
	for _, name := range secretParams {
		i := len(text) - len(name)
		if i > 0 && (text[i-1] == '?' || text[i-1] == '&') && bytes.EqualFold(text[i:], []byte(name)) {
			return true
		}
	}
	return false
}

func inToken(c byte) bool { return inName(c) || c == '=' }

func inName(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '.' || c == '_' || c == '-'
}

func inParamValue(c byte) bool { return c > ' ' && c != 0x7f && c != '?' && c != '&' }
