package expression

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// parser reads one expression by recursive descent. It has no separate scanner, since }} may close two objects or the expression.
type parser struct {
	source   string
	position int
	depth    int
	// err is the first error. From then on the parser matches nothing, so every loop ends.
	err error
}

var errTooLong = fmt.Errorf("it is longer than the limit of %d KiB", maxLength>>10)

// parse reads the expression that source begins with, and its closing braces. After an error, the length is a guess at where it ends.
func parse(source string) (tree node, length int, err error) {
	p := &parser{source: source[:min(len(source), maxLength)]}
	tree = p.embedded()
	if p.err == nil {
		return tree, p.position, nil
	}
	if len(source) > maxLength && p.position > maxLength-len(`\u0000`) {
		p.err = errTooLong
	}
	return nil, guessEnd(source, p.position), p.err
}

// guessEnd returns the position after the next closing braces, or else the end of the line.
func guessEnd(source string, position int) int {
	line, _, _ := strings.Cut(source[position:], "\n")
	if inside, _, closed := strings.Cut(line, closing); closed {
		return position + len(inside) + len(closing)
	}
	return position + len(line)
}

// embedded reads what follows an opening ${{.
func (p *parser) embedded() node {
	tree := p.expression()
	p.expect(closing)
	return tree
}

func (p *parser) expression() node { return p.binary(0) }

// binaryOperators are by precedence, from the lowest. One that another begins with comes after it.
var binaryOperators = [][]string{
	{"||"},
	{"&&"},
	{"==", "!=", "<=", ">=", "<", ">"},
	{"+", "-"},
	{"*", "/", "%"},
}

// binary reads operands that are joined by the operators of that precedence, from left to right.
func (p *parser) binary(precedence int) node {
	if precedence == len(binaryOperators) {
		return p.unary()
	}
	left := p.binary(precedence + 1)
	for {
		operator := p.takeOneOf(binaryOperators[precedence]...)
		if operator == "" {
			return left
		}
		left = binaryNode{operator: operator, left: left, right: p.binary(precedence + 1)}
	}
}

// unary reads an operand. All nesting passes through here.
func (p *parser) unary() node {
	p.depth++
	defer func() { p.depth-- }()
	if p.depth > maxDepth {
		p.fail(fmt.Errorf("it is nested deeper than the limit of %d", maxDepth))
		return nil
	}
	if operator := p.takeOneOf("!", "+", "-"); operator != "" {
		return unaryNode{operator: operator, operand: p.unary()}
	}
	return p.selections()
}

// selections reads a value and each .name and [key] that follows it.
func (p *parser) selections() node {
	p.skipSpace()
	start := p.position
	tree := p.primary()
	for {
		written := p.source[start:p.position]
		switch p.takeOneOf(".", "[") {
		case ".":
			name := p.name()
			if name == "" {
				p.failExpecting("a name after the dot")
			}
			tree = selectionNode{from: tree, fromSource: written, key: constantNode{writtenText(name)}}
		case "[":
			tree = selectionNode{from: tree, fromSource: written, key: p.expression()}
			p.expect("]")
		default:
			return tree
		}
	}
}

var keywords = map[string]value{"null": null{}, "true": boolean(true), "false": boolean(false)}

func (p *parser) primary() node {
	switch p.takeOneOf("(", "[", "{", `"`, "'") {
	case "(":
		tree := p.expression()
		p.expect(")")
		return tree
	case "[":
		return arrayNode(p.expressions("]"))
	case "{":
		return p.object()
	case `"`:
		return p.doubleQuoted()
	case "'":
		return p.singleQuoted()
	}
	if digits := p.takeMatch(numberPattern); digits != "" {
		parsed, err := strconv.ParseFloat(digits, 64)
		if err != nil {
			p.fail(errors.New("a number in it is too large"))
		}
		return constantNode{number(parsed)}
	}
	name := p.name()
	switch {
	case name == "":
		p.failExpecting("a value")
		return nil
	case keywords[name] != nil:
		return constantNode{keywords[name]}
	case p.take("("):
		return callNode{function: name, arguments: p.expressions(")")}
	}
	return nameNode(name)
}

// list calls item for each entry of a list up to its end. The last entry may have a comma too.
func (p *parser) list(end string, item func()) {
	for p.err == nil && !p.take(end) {
		item()
		if !p.take(",") {
			p.expect(end)
			return
		}
	}
}

func (p *parser) expressions(end string) (items []node) {
	p.list(end, func() { items = append(items, p.expression()) })
	return items
}

// object reads what follows an opening brace. A bare name as a key is a string.
func (p *parser) object() node {
	var members objectNode
	p.list("}", func() {
		start := p.position
		name := p.name()
		var key node = constantNode{writtenText(name)}
		if name == "" || !p.take(":") {
			p.position = start
			key = p.expression()
			p.expect(":")
		}
		members = append(members, member{key: key, value: p.expression()})
	})
	return members
}

var (
	numberPattern = regexp.MustCompile(`^\d+(\.\d+)?([eE][+-]?\d+)?`)
	namePattern   = regexp.MustCompile(`^[\pL_][\pL\d_]*`)
)

// name reads an identifier, or returns "".
func (p *parser) name() string { return p.takeMatch(namePattern) }

func (p *parser) rest() string { return p.source[p.position:] }

func (p *parser) skipSpace() {
	p.position = len(p.source) - len(strings.TrimLeftFunc(p.rest(), unicode.IsSpace))
}

// take moves past a token if that comes next, after any space.
func (p *parser) take(token string) bool { return p.takeOneOf(token) != "" }

// takeOneOf moves past the first of the tokens that comes next, and returns it, or "".
func (p *parser) takeOneOf(tokens ...string) string {
	rest := strings.TrimLeftFunc(p.rest(), unicode.IsSpace)
	found := slices.IndexFunc(tokens, func(token string) bool { return strings.HasPrefix(rest, token) })
	if p.err != nil || found < 0 {
		return ""
	}
	p.position = len(p.source) - len(rest) + len(tokens[found])
	return tokens[found]
}

// takeMatch moves past what the pattern matches next, and returns it, or "".
func (p *parser) takeMatch(pattern *regexp.Regexp) string {
	if p.err != nil {
		return ""
	}
	p.skipSpace()
	match := pattern.FindString(p.rest())
	p.position += len(match)
	return match
}

func (p *parser) expect(token string) {
	if !p.take(token) {
		p.failExpecting(token)
	}
}

func (p *parser) failExpecting(wanted string) {
	if p.err != nil {
		return
	}
	p.skipSpace()
	next, _ := utf8.DecodeRuneInString(p.rest())
	found := strconv.Quote(string(next))
	switch {
	case p.rest() == "":
		found = "the end of the text"
	case strings.HasPrefix(p.rest(), closing):
		found = closing
	}
	p.fail(fmt.Errorf("expected %s, but found %s", wanted, found))
}

func (p *parser) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}
