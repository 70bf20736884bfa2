package joblog

import "encoding/binary"

const (
	gramSize   = 4  // bytes that the filter looks at
	filterBits = 19 // a 64 KiB table: under 1% false alarms with 5,000 secrets
)

// A matcher finds every secret and token prefix in one pass (Aho-Corasick).
// Its trie is sparse, which is small but slow, so a filter over the patterns'
// first bytes skips nearly all text before the trie sees it. It does not
// change once built.
type matcher struct {
	nodes    []node // nodes[0] is the root, so 0 also means "none"
	first    [256]int32
	grams    [1 << filterBits / 64]uint64
	short    [256]bool // first bytes of the patterns shorter than a gram
	anyShort bool
}

// A node stands for the text that leads to it from the root.
type node struct {
	child, sibling int32
	fallback       int32 // the longest proper suffix that is also a node
	depth          int32
	secret         int32 // length of the longest secret that ends here
	partial        int32 // length of the longest suffix that could grow into a secret
	label          byte
	prefix         bool // a token prefix ends here
}

func newMatcher(secrets, prefixes []string) *matcher {
	size := 1
	for _, patterns := range [][]string{secrets, prefixes} {
		for _, pattern := range patterns {
			size += len(pattern)
		}
	}
	m := &matcher{nodes: make([]node, 1, size)}
	for _, secret := range secrets {
		if secret != "" {
			m.insert(secret, true).secret = int32(len(secret))
		}
	}
	for _, prefix := range prefixes {
		if prefix != "" {
			m.insert(prefix, false).prefix = true
		}
	}
	m.link()
	return m
}

// insert adds a pattern and returns its last node.
func (m *matcher) insert(pattern string, secret bool) *node {
	if len(pattern) < gramSize {
		m.short[pattern[0]], m.anyShort = true, true
	} else {
		h := hashGram(binary.LittleEndian.Uint32([]byte(pattern[:gramSize])))
		m.grams[h/64] |= 1 << (h % 64)
	}
	var at int32
	for _, c := range []byte(pattern) {
		depth := m.nodes[at].depth
		if secret {
			m.nodes[at].partial = depth
		}
		next := m.child(at, c)
		if next == 0 {
			next = int32(len(m.nodes))
			m.nodes = append(m.nodes, node{label: c, depth: depth + 1, sibling: m.nodes[at].child})
			m.nodes[at].child = next
			if at == 0 {
				m.first[c] = next
			}
		}
		at = next
	}
	return &m.nodes[at]
}

// link gives each node its fallback, and what it inherits from that suffix.
func (m *matcher) link() {
	for queue := []int32{0}; len(queue) > 0; queue = queue[1:] {
		parent := queue[0]
		for id := m.nodes[parent].child; id != 0; id = m.nodes[id].sibling {
			n := &m.nodes[id]
			if parent != 0 {
				n.fallback = m.step(m.nodes[parent].fallback, n.label)
			}
			suffix := m.nodes[n.fallback]
			n.secret = max(n.secret, suffix.secret)
			n.partial = max(n.partial, suffix.partial)
			n.prefix = n.prefix || suffix.prefix
			queue = append(queue, id)
		}
	}
}

func (m *matcher) child(at int32, c byte) int32 {
	if at == 0 {
		return m.first[c]
	}
	id := m.nodes[at].child
	for id != 0 && m.nodes[id].label != c {
		id = m.nodes[id].sibling
	}
	return id
}

func (m *matcher) step(at int32, c byte) int32 {
	for {
		if next := m.child(at, c); next != 0 || at == 0 {
			return next
		}
		at = m.nodes[at].fallback
	}
}

// scan reads text[from:] in the state that an earlier scan returned, and calls
// found wherever a pattern ends. It may report a short pattern twice.
func (m *matcher) scan(state int32, text []byte, from int, found func(end int, n *node)) int32 {
	entered := from - 1 // where the filter last handed over to the trie
	for i := from; i < len(text); {
		// With many secrets almost any byte begins one, so the trie would never
		// come back to its root. Return a shallow match to the filter instead.
		if depth := int(m.nodes[state].depth); depth < gramSize && i-depth > entered {
			i = m.skip(text, i-depth)
			state, entered = 0, i
		}
		state = m.step(state, text[i])
		i++
		if n := &m.nodes[state]; n.secret > 0 || n.prefix {
			found(i, n)
		}
	}
	return state
}

// skip returns the first index from i on at which a pattern may begin. The
// last bytes of text, too few for a gram, always may.
func (m *matcher) skip(text []byte, i int) int {
	// Most text has no candidate at all, and four tests take less time together than one by one.
	for ; !m.anyShort && i+8 <= len(text); i += 4 {
		word := binary.LittleEndian.Uint64(text[i:])
		if m.begins(uint32(word))|m.begins(uint32(word>>8))|m.begins(uint32(word>>16))|m.begins(uint32(word>>24)) != 0 {
			break
		}
	}
	for ; i+gramSize <= len(text); i++ {
		if m.begins(binary.LittleEndian.Uint32(text[i:])) != 0 || m.short[text[i]] {
			break
		}
	}
	return i
}

// begins returns 1 if a pattern may begin with the gram, and otherwise 0.
func (m *matcher) begins(gram uint32) uint64 {
	h := hashGram(gram)
	return m.grams[h/64] >> (h % 64) & 1
}

func hashGram(gram uint32) uint32 { return gram * 0x9e3779b1 >> (32 - filterBits) }
