package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/berth-ci/berth/internal/textfile"
)

// document is a parsed file: its values for loading, and its layout for editing.
type document struct {
	// data is the file as it was saved, and text is the same in UTF-8.
	data []byte
	text []byte
	root *node
	// sections cover the statements in order. The first is the part before any header.
	sections []section
	// statements locate each value that has a line of its own, which those in an inline table or list do not.
	statements map[*node]statement
}

// span is a range of a document's text.
type span struct{ start, end int }

// section is the whole lines from a header to the last statement under it.
type section struct {
	span
	// owner is the top-level table, or item of a top-level list, that the header leads into.
	owner *node
}

// statement is one "key = value".
type statement struct {
	span
	lines span
}

// parseDocument reads TOML in UTF-8, or in UTF-16 with a byte order mark.
func parseDocument(path string, data []byte) (*document, error) {
	if len(data) > MaxSize {
		return nil, fileError(path, 0, "", CodeSyntax, fmt.Sprintf("the file is over the limit of %d MiB", MaxSize>>20))
	}
	text := textfile.Decode(data)
	if countKeys(text) > maxKeys {
		return nil, fileError(path, 0, "", CodeSyntax, fmt.Sprintf("the file is over the limit of %d keys and tables", maxKeys))
	}
	root := &node{kind: kindTable, file: path}
	b := builder{
		document: &document{data: data, text: text, root: root, sections: []section{{owner: root}}, statements: map[*node]statement{}},
		byName:   map[childName]*node{},
		table:    root,
	}
	for offset, char := range text {
		if char == '\n' {
			b.newlines = append(b.newlines, offset)
		}
	}
	// The library's decoder knows TOML's rules, such as no key twice; only its parser knows positions.
	var values map[string]any
	if err := toml.Unmarshal(text, &values); err != nil {
		return nil, b.syntaxError(err)
	}
	b.build(len(b.newlines) + 1)
	return b.document, nil
}

// maxKeys bounds the library's search for repeated keys, which is quadratic.
const maxKeys = 50_000

// countKeys counts the keys and tables, up to the first syntax error.
func countKeys(text []byte) (count int) {
	var visit func(*unstable.Node)
	visit = func(n *unstable.Node) {
		switch n.Kind {
		case unstable.KeyValue, unstable.Table, unstable.ArrayTable, unstable.InlineTable:
			count++
		}
		for children := n.Children(); children.Next(); {
			visit(children.Node())
		}
	}
	var parser unstable.Parser
	parser.Reset(text)
	for parser.NextExpression() {
		visit(parser.Expression())
	}
	return count
}

type childName struct {
	table *node
	name  string
}

// builder turns the parser's expressions into a document.
type builder struct {
	*document
	newlines []int
	byName   map[childName]*node
	// table takes the next statement, and tableKey is its dotted path.
	table    *node
	tableKey string
}

// build reads the expressions that end by lastLine, which must be valid.
func (b *builder) build(lastLine int) {
	var parser unstable.Parser
	parser.Reset(b.text)
	for parser.NextExpression() {
		expression := parser.Expression()
		raw := expression.Raw
		if expression.Kind != unstable.KeyValue {
			raw = expression.Child().Raw
		}
		at := span{int(raw.Offset), int(raw.Offset + raw.Length)}
		if b.line(at.end) > lastLine {
			return
		}
		lines := b.wholeLines(at)
		if expression.Kind != unstable.KeyValue {
			b.sections = append(b.sections, section{lines, b.enter(expression)})
			continue
		}
		value := b.assign(b.table, expression)
		b.statements[value] = statement{at, lines}
		b.sections[len(b.sections)-1].end = lines.end
	}
}

// enter follows a header, and returns the owner of its section.
func (b *builder) enter(header *unstable.Node) (owner *node) {
	b.table = b.root
	var names []string
	var opened []*node
	for parts := header.Key(); parts.Next(); {
		part := parts.Node()
		if parts.IsLast() && header.Kind == unstable.ArrayTable {
			b.open(b.table, part, kindList).add(b.newNode(kindTable, b.line(int(part.Raw.Offset))))
		}
		b.table = b.open(b.table, part, kindTable)
		opened = append(opened, b.table)
		if b.table.kind == kindList {
			b.table = b.table.children[len(b.table.children)-1]
			opened = append(opened, b.table)
		}
		if owner == nil {
			owner = b.table
		}
		names = append(names, quoteKey(string(part.Data)))
	}
	b.tableKey = strings.Join(names, ".")
	text := "[" + b.tableKey + "]"
	if header.Kind == unstable.ArrayTable {
		text = "[" + text + "]"
	}
	for _, table := range opened {
		table.header = cmp.Or(table.header, text)
	}
	return owner
}

// open returns the table's child of that name, and makes it if there is none.
func (b *builder) open(table *node, key *unstable.Node, kind kind) *node {
	id := childName{table, string(key.Data)}
	if b.byName[id] == nil {
		b.byName[id] = table.add(b.newNode(kind, b.line(int(key.Raw.Offset))))
		b.byName[id].name = id.name
	}
	return b.byName[id]
}

func (b *builder) assign(table *node, keyValue *unstable.Node) *node {
	target := table
	for parts := keyValue.Key(); parts.Next(); {
		target = b.open(target, parts.Node(), kindTable)
	}
	b.fill(target, keyValue.Value())
	return target
}

var scalarKinds = map[unstable.Kind]kind{
	unstable.String:        kindString,
	unstable.Integer:       kindInteger,
	unstable.Float:         kindFloat,
	unstable.Bool:          kindBool,
	unstable.DateTime:      kindTime,
	unstable.LocalDateTime: kindTime,
	unstable.LocalDate:     kindTime,
	unstable.LocalTime:     kindTime,
}

func (b *builder) fill(target *node, value *unstable.Node) {
	switch value.Kind {
	case unstable.InlineTable:
		for entries := value.Children(); entries.Next(); {
			b.assign(target, entries.Node())
		}
	case unstable.Array:
		target.kind = kindList
		for items := value.Children(); items.Next(); {
			item := items.Node()
			line := max(target.line, b.line(int(item.Raw.Offset)))
			b.fill(target.add(b.newNode(kindTable, line)), item)
		}
	case unstable.String:
		target.kind = kindString
		target.text = string(value.Data)
		// The line breaks of a multi-line string are the editor's doing, and a script must not get their CRs.
		if bytes.Contains(b.text[value.Raw.Offset:][:value.Raw.Length], []byte("\r\n")) {
			target.text = strings.ReplaceAll(target.text, "\r\n", "\n")
		}
	default:
		target.kind = scalarKinds[value.Kind]
		target.text = string(value.Data)
	}
}

func (b *builder) newNode(kind kind, line int) *node {
	return &node{kind: kind, file: b.root.file, line: line}
}

func (b *builder) line(offset int) int {
	before, _ := slices.BinarySearch(b.newlines, offset)
	return before + 1
}

// wholeLines widens a span to its lines, with the last one's line break.
func (b *builder) wholeLines(at span) span {
	lines := span{0, len(b.text)}
	if first := b.line(at.start); first > 1 {
		lines.start = b.newlines[first-2] + 1
	}
	if last := b.line(at.end); last <= len(b.newlines) {
		lines.end = b.newlines[last-1] + 1
	}
	return lines
}

var (
	// nextKey takes no digits, so that a stray line of base64 is not echoed as a key.
	nextKey = regexp.MustCompile(`^(?:\s|#.*\n)*([A-Za-z_.-]{1,64})\s*=`)
	// quotedInput is where the library repeats a number that it could not read.
	quotedInput = regexp.MustCompile(`: strconv\..*`)
)

// syntaxError turns the library's error into a finding, with the line and the key of the statement that it stopped in.
func (b *builder) syntaxError(err error) error {
	line, key, shown := 0, "", ""
	if failure, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ = failure.Position()
		b.build(line - 1)
		if match := nextKey.FindSubmatch(b.text[b.sections[len(b.sections)-1].end:]); match != nil {
			key = strings.TrimPrefix(b.tableKey+"."+string(match[1]), ".")
			shown = string(match[1]) + " = " + ellipsis
		}
	}
	reason := quotedInput.ReplaceAllString(strings.TrimPrefix(err.Error(), "toml: "), "")
	if strings.Contains(reason, "at start of value") || strings.Contains(reason, "expected keyword") {
		reason = `a value must follow "=", and text needs plain quotes ("...") around it`
	}
	if lines := bytes.Split(b.text, []byte("\n")); line > 0 && line <= len(lines) && bytes.ContainsRune(lines[line-1], '\u00a0') {
		reason += "; the line has a no-break space, as text copied from a web page often does"
	}
	if bytes.ContainsRune(b.text, 0) {
		reason = "the file has NUL bytes, as UTF-16 without a byte order mark does; save it as UTF-8"
	}
	return &InvalidError{Findings{{
		File:     b.root.file,
		Line:     line,
		Key:      key,
		Severity: SeverityError,
		Code:     CodeSyntax,
		Message:  "not valid TOML: " + reason,
		Excerpt:  shown,
	}}}
}
