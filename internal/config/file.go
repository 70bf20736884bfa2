package config

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-ci/berth/internal/textfile"
)

// File is a config as the commands that manage its entries need it. Unlike Parse, it takes settings
// that Berth cannot run, and each edit leaves every other byte as it was.
type File struct {
	Path    string
	Entries []Entry
	// AgentImage is agent_image as written.
	AgentImage string
	doc        *document
}

// Entry is one [[runners]] entry, with no defaults filled in.
type Entry struct {
	Runner
	Line int
	// Err is why its url or token cannot be used, if so.
	Err  error
	node *node
}

// Open reads a file. It fails only if the entries cannot be told apart.
func Open(path string) (*File, error) {
	data, err := Read(path)
	if err != nil {
		return nil, err
	}
	return newFile(path, data)
}

func newFile(path string, data []byte) (*File, error) {
	doc, err := parseDocument(path, data)
	if err != nil {
		return nil, err
	}
	l, config := decode(doc.root, ExamineOptions{})
	if _, err := l.findings.about("runners").split(); err != nil {
		return nil, err
	}
	file := &File{Path: path, AgentImage: config.AgentImage, doc: doc}
	for i := range config.Runners {
		r := &config.Runners[i]
		entry := Entry{node: l.locations[r].node}
		l.findings = nil
		l.reported = map[Finding]bool{}
		for _, name := range []string{"url", "token"} {
			if value := entry.node.child(name); value != nil && value.kind != kindString {
				l.report(location{key: "runners." + name, node: value}, SeverityError, CodeWrongType, "must be a string")
			}
		}
		l.checkConnection(r, filepath.Dir(path), complete)
		_, entry.Err = l.findings.split()
		entry.Runner = *r
		entry.Line = entry.node.line
		file.Entries = append(file.Entries, entry)
	}
	return file, nil
}

func (f Findings) about(key string) Findings {
	return slices.DeleteFunc(slices.Clone(f), func(finding Finding) bool { return finding.Key != key })
}

// Bytes returns the contents, in the encoding that they came in.
func (f *File) Bytes() []byte { return f.doc.data }

// CheckEditable reports whether entries can be added and removed.
func (f *File) CheckEditable() error {
	runners := f.doc.root.child("runners")
	if _, inline := f.doc.statements[runners]; inline && len(runners.children) > 0 {
		return fmt.Errorf("%s:%d: runners: cannot edit an inline list; give each entry a [[runners]] header", f.Path, runners.line)
	}
	// Such a list is ignored, and would come into use once the last entry is removed.
	for _, other := range f.doc.root.children {
		if other != runners && strings.EqualFold(other.name, "runners") {
			return fmt.Errorf("%s:%d: %s: line %d has the same key in other letter case; spell both alike", f.Path, other.line, other.name, runners.line)
		}
	}
	return nil
}

// Append adds an entry at the end.
func (f *File) Append(draft *Draft) error {
	if err := f.CheckEditable(); err != nil {
		return err
	}
	text, header := f.doc.text, "runners"
	if runners := f.doc.root.child("runners"); runners != nil {
		header = runners.name // another spelling would start another list
		// gitlab-runner leaves "runners = []" when the last entry goes.
		if empty, ok := f.doc.statements[runners]; ok {
			text = splice(text, empty.lines, "")
		}
	}
	addition := draft.render(header)
	if len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
		addition = "\n" + addition
	}
	if len(text) > 0 {
		addition = "\n" + addition
	}
	return f.replace(splice(text, span{len(text), len(text)}, f.withOwnLineBreaks(addition)))
}

// Remove deletes the entries that match, with the comments inside them and the blank lines before them.
func (f *File) Remove(match func(Entry) bool) error {
	if err := f.CheckEditable(); err != nil {
		return err
	}
	toRemove := map[*node]bool{}
	for _, entry := range f.Entries {
		toRemove[entry.node] = match(entry)
	}
	var kept []byte
	var previous section
	for _, current := range f.doc.sections {
		between := f.doc.text[previous.end:current.start]
		switch {
		case !toRemove[current.owner]:
			kept = append(kept, f.doc.text[previous.end:current.end]...)
		case current.owner != previous.owner:
			kept = append(kept, trimBlankLines(between)...)
		}
		previous = current
	}
	return f.replace(append(kept, f.doc.text[previous.end:]...))
}

// trimBlankLines drops the blank lines at the end of whole lines.
func trimBlankLines(lines []byte) []byte {
	end := len(bytes.TrimRight(lines, " \t\r\n"))
	if end == 0 {
		return nil
	}
	return lines[:end+bytes.IndexByte(lines[end:], '\n')+1]
}

// SetGlobal gives a top-level key a value: in place, or else after the other top-level keys.
func (f *File) SetGlobal(key, value string) error {
	text := f.doc.text
	assignment := key + " = " + quote(value)
	if old, ok := f.doc.statements[f.doc.root.child(key)]; ok {
		return f.replace(splice(text, old.span, assignment))
	}
	end := f.doc.sections[0].end
	if end > 0 && text[end-1] != '\n' {
		assignment = "\n" + assignment
	}
	return f.replace(splice(text, span{end, end}, f.withOwnLineBreaks(assignment+"\n")))
}

func (f *File) withOwnLineBreaks(text string) string {
	if first, _, found := bytes.Cut(f.doc.text, []byte("\n")); found && bytes.HasSuffix(first, []byte("\r")) {
		return strings.ReplaceAll(text, "\n", "\r\n")
	}
	return text
}

func splice(text []byte, old span, replacement string) []byte {
	return slices.Concat(text[:old.start], []byte(replacement), text[old.end:])
}

// replace sets the file's text, and parses it again, so that an edit can never leave a file that does not read back.
func (f *File) replace(text []byte) error {
	edited, err := newFile(f.Path, textfile.EncodeLike(f.doc.data, text))
	if err != nil {
		return fmt.Errorf("the edit would break the file: %w", err)
	}
	*f = *edited
	return nil
}
