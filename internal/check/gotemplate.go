package check

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// standIn starts the text that takes the place of what only Helm can know. A number follows, since keys must differ.
const standIn = "berth-helm-value-"

var (
	standIns = regexp.MustCompile(standIn + `\d+`)
	action   = regexp.MustCompile(`(?s)\{\{-?\s*(/\*.*?\*/|.*?)\s*-?\}\}`)
	// plainValue is an action whose result is in the values themselves.
	plainValue = regexp.MustCompile(`^\$?\.Values((?:\.\w+)+)(\s*\|\s*quote)?$`)
	assignment = regexp.MustCompile(`^\$\w+\s*:?=`)
	// tomlToken finds strings and comments, whole or cut off by the end of the text.
	tomlToken = regexp.MustCompile(`(?s)""".*?(?:"""|\z)|'''.*?(?:'''|\z)|"(?:\\.|[^"\\\n])*"?|'[^'\n]*'?|#[^\n]*`)
)

func withoutStandIns(text string) string { return standIns.ReplaceAllString(text, "{{…}}") }

// renderRoughly turns the Go template of runners.config into TOML with the same lines. Rendering it in earnest would take
// the chart and the release, and would lose the lines. Of a conditional it keeps the first branch.
// gaps are the lines where keys may have been left out.
func renderRoughly(template string, values *yaml.Node) (text string, gaps []int) {
	r := renderer{values: values, line: 1}
	end := 0
	for _, match := range action.FindAllStringSubmatchIndex(template, -1) {
		r.copy(template[end:match[0]])
		end = match[1]
		restOfLine := template[end:]
		if next := strings.IndexByte(restOfLine, '\n'); next >= 0 {
			restOfLine = restOfLine[:next]
		}
		r.act(template[match[2]:match[3]], restOfLine)
		r.skip(template[match[0]:end])
	}
	r.copy(template[end:])
	return r.out.String(), slices.Compact(r.gaps)
}

type renderer struct {
	values *yaml.Node
	out    strings.Builder
	line   int
	// owed counts the line breaks inside actions, which are made up for at the end of the line.
	owed int
	// depth counts the open blocks. skipFrom is the depth of the one whose "else" is being left out, or 0.
	depth, skipFrom int
	// settled is how much of out is known to end outside any string.
	settled int
	gaps    []int
}

func (r *renderer) copy(text string) {
	if r.skipFrom > 0 {
		r.skip(text)
		return
	}
	r.line += strings.Count(text, "\n")
	if strings.Contains(text, "\n") {
		text, r.owed = strings.Replace(text, "\n", strings.Repeat("\n", 1+r.owed), 1), 0
	}
	r.out.WriteString(text)
}

func (r *renderer) skip(text string) {
	breaks := strings.Count(text, "\n")
	r.line, r.owed = r.line+breaks, r.owed+breaks
}

func (r *renderer) act(body, restOfLine string) {
	word := body
	if end := strings.IndexAny(body, " \t\n("); end >= 0 {
		word = body[:end]
	}
	switch {
	case slices.Contains([]string{"if", "with", "range", "define", "block"}, word):
		r.depth++
	case word == "else" && r.skipFrom == 0:
		r.skipFrom, r.gaps = r.depth, append(r.gaps, r.line)
	case word == "end":
		if r.depth == r.skipFrom {
			r.skipFrom = 0
		}
		r.depth--
	case r.skipFrom == 0 && !strings.HasPrefix(body, "/*") && !assignment.MatchString(body):
		r.fill(body, restOfLine)
	}
}

// fill writes the result of an action, or a stand-in that is valid TOML in its place.
func (r *renderer) fill(body, restOfLine string) {
	if value, ok := r.lookUp(body); ok {
		r.out.WriteString(value)
		return
	}
	text := r.out.String()
	name, before := standIn+strconv.Itoa(len(text)), strings.TrimSpace(text[strings.LastIndexByte(text, '\n')+1:])
	switch {
	case r.inString():
		r.out.WriteString(name)
	case before == "" && !strings.HasPrefix(strings.TrimSpace(restOfLine), "=") && !strings.HasPrefix(restOfLine, ","):
		r.gaps = append(r.gaps, r.line)
	default:
		r.out.WriteString(strconv.Quote(name))
	}
}

func (r *renderer) lookUp(body string) (string, bool) {
	match := plainValue.FindStringSubmatch(body)
	if match == nil {
		return "", false
	}
	value := r.values
	for name := range strings.SplitSeq(match[1][1:], ".") {
		value = member(value, name)
	}
	// An empty value is most likely given at install time.
	if value == nil || value.Kind != yaml.ScalarNode || value.Tag == "!!null" || value.Value == "" || len(value.Value) > 1024 || strings.Contains(value.Value, "\n") {
		return "", false
	}
	if match[2] != "" {
		return strconv.Quote(value.Value), true
	}
	return value.Value, true
}

// inString reports whether the text so far ends inside a string or a comment.
func (r *renderer) inString() bool {
	text := r.out.String()[r.settled:] + "x"
	tokens := tomlToken.FindAllStringIndex(text, -1)
	if len(tokens) == 0 || tokens[len(tokens)-1][1] < len(text) {
		r.settled = r.out.Len()
		return false
	}
	r.settled += tokens[len(tokens)-1][0]
	return true
}
