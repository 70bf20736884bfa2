package check

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template/parse"

	"go.yaml.in/yaml/v3"
)

// placeholder starts the text that replaces a value which only Helm knows. A number follows, since TOML keys must differ.
const placeholder = "berth-helm-value-"

var (
	placeholders = regexp.MustCompile(placeholder + `\d+`)
	// trimMarker matches the "-" of "{{- " and " -}}", with the blanks beside it.
	trimMarker = regexp.MustCompile(`(\{\{)-(?:[ \t]+|(\s))|(?:[ \t]+|(\s))-(\}\})`)
	// tomlToken finds strings and comments, whole or cut off by the end of the text.
	tomlToken = regexp.MustCompile(`(?s)""".*?(?:"""|\z)|'''.*?(?:'''|\z)|"(?:\\.|[^"\\\n])*"?|'[^'\n]*'?|#[^\n]*`)
)

func withoutPlaceholders(text string) string { return placeholders.ReplaceAllString(text, "{{…}}") }

// templateError is a template that Helm could not parse. It drops the parser's message, which may quote a secret.
type templateError struct{ line int }

func (*templateError) Error() string {
	return "not a valid Go template, so Helm fails: look for an action that is not closed, a block without its end, or a variable that is not declared"
}

// renderRoughly turns the Go template of runners.config into TOML with the same line numbers. It fills in plain
// .Values references, and keeps the first branch of each conditional. gaps are the lines where keys may have been left out.
// A real rendering would need the chart and the release, and would lose the line numbers. The error is a *templateError.
func renderRoughly(template string, values *yaml.Node) (text string, gaps []int, err error) {
	// Trimming would join lines, and it relies on results that are not known here, such as the line break of nindent.
	template = trimMarker.ReplaceAllString(template, "$1$2$3$4")
	tree := parse.New("config")
	tree.Mode = parse.SkipFuncCheck
	if _, err := tree.Parse(template, "", "", map[string]*parse.Tree{}); err != nil {
		invalid := &templateError{line: 1}
		_, _ = fmt.Sscanf(err.Error(), "template: config:%d:", &invalid.line) // the parser has no other way to give the line
		return "", nil, invalid
	}
	r := renderer{template: template, values: values, line: 1, outLine: 1}
	r.renderList(tree.Root)
	return r.out.String(), slices.Compact(r.gaps), nil
}

// renderer walks a parsed template in source order.
type renderer struct {
	template string
	values   *yaml.Node
	// offset and line are the position in the template.
	offset int
	line   int

	out strings.Builder
	// outLine falls behind line after a skipped branch or an action of several lines, and catches up at the next line break.
	outLine int
	// scanned is how much of out is known to end outside any TOML string.
	scanned int
	gaps    []int
}

func (r *renderer) renderList(list *parse.ListNode) {
	for i, node := range list.Nodes {
		r.advanceTo(node)
		switch node := node.(type) {
		case *parse.TextNode:
			r.writeText(string(node.Text))
		case *parse.IfNode:
			r.renderFirstBranch(&node.BranchNode)
		case *parse.WithNode:
			r.renderFirstBranch(&node.BranchNode)
		case *parse.RangeNode:
			r.renderFirstBranch(&node.BranchNode)
		case *parse.TemplateNode:
			r.writePlaceholder(restOfLine(list.Nodes[i+1:]))
		case *parse.ActionNode:
			if len(node.Pipe.Decl) > 0 { // an assignment prints nothing
				continue
			}
			if value, known := r.evaluate(node.Pipe); known {
				r.out.WriteString(value)
			} else {
				r.writePlaceholder(restOfLine(list.Nodes[i+1:]))
			}
		}
	}
}

func (r *renderer) renderFirstBranch(branch *parse.BranchNode) {
	r.renderList(branch.List)
	if branch.ElseList != nil {
		r.advanceTo(branch.ElseList)
		r.gaps = append(r.gaps, r.line)
	}
}

func (r *renderer) advanceTo(node parse.Node) {
	next := max(int(node.Position()), r.offset)
	r.line += strings.Count(r.template[r.offset:next], "\n")
	r.offset = next
}

// writeText copies literal text, and adds the line breaks that out lacks to its first one.
func (r *renderer) writeText(text string) {
	text = strings.Replace(text, "\n", strings.Repeat("\n", 1+r.line-r.outLine), 1)
	r.outLine += strings.Count(text, "\n")
	r.out.WriteString(text)
}

// restOfLine returns the literal text that the nodes start with, up to its first line break.
func restOfLine(nodes []parse.Node) string {
	if len(nodes) == 0 {
		return ""
	}
	text, isText := nodes[0].(*parse.TextNode)
	if !isText {
		return ""
	}
	line, _, _ := strings.Cut(string(text.Text), "\n")
	return line
}

// writePlaceholder writes valid TOML in place of an unknown result. One that would be whole statements becomes a gap instead.
func (r *renderer) writePlaceholder(after string) {
	text := r.out.String()
	name := placeholder + strconv.Itoa(len(text))
	startsLine := strings.TrimSpace(text[strings.LastIndexByte(text, '\n')+1:]) == ""
	isKeyOrItem := strings.HasPrefix(strings.TrimSpace(after), "=") || strings.HasPrefix(after, ",")
	switch {
	case r.inString():
		r.out.WriteString(name)
	case startsLine && !isKeyOrItem:
		r.gaps = append(r.gaps, r.line)
	default:
		r.out.WriteString(strconv.Quote(name))
	}
}

// evaluate returns the result of ".Values.a.b" or ".Values.a.b | quote", if that is a short scalar on one line.
func (r *renderer) evaluate(pipe *parse.PipeNode) (result string, known bool) {
	const longest = 1024
	quoted := len(pipe.Cmds) == 2 && pipe.Cmds[1].String() == "quote"
	if len(pipe.Cmds) != 1 && !quoted {
		return "", false
	}
	path, isValue := valuesPath(pipe.Cmds[0])
	if !isValue {
		return "", false
	}
	value := r.values
	for _, name := range path {
		value = member(value, name)
	}
	switch {
	case value == nil || value.Kind != yaml.ScalarNode:
		return "", false
	case value.Tag == "!!null" || value.Value == "": // it is most likely given at install time
		return "", false
	case len(value.Value) > longest || strings.Contains(value.Value, "\n"):
		return "", false
	case quoted:
		return strconv.Quote(value.Value), true
	}
	return value.Value, true
}

// valuesPath returns the keys that follow ".Values" or "$.Values", if the command is only such a reference.
func valuesPath(command *parse.CommandNode) (path []string, ok bool) {
	if len(command.Args) != 1 {
		return nil, false
	}
	switch reference := command.Args[0].(type) {
	case *parse.FieldNode:
		path = reference.Ident
	case *parse.VariableNode:
		if reference.Ident[0] == "$" {
			path = reference.Ident[1:]
		}
	}
	if len(path) < 2 || path[0] != "Values" {
		return nil, false
	}
	return path[1:], true
}

// inString reports whether the output so far ends inside a TOML string or comment.
func (r *renderer) inString() bool {
	text := r.out.String()[r.scanned:] + "x"
	tokens := tomlToken.FindAllStringIndex(text, -1)
	if len(tokens) == 0 || tokens[len(tokens)-1][1] < len(text) {
		r.scanned = r.out.Len()
		return false
	}
	r.scanned += tokens[len(tokens)-1][0]
	return true
}
