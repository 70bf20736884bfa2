package expression

import (
	"encoding/json"
	"errors"
	"regexp"
	"strings"
)

// singleQuoted reads what follows an opening single quote. Only \\ and \' are escapes in it.
func (p *parser) singleQuoted() node {
	var content strings.Builder
	for p.rest() != "" {
		if p.cutPrefix("'") {
			return constantNode{writtenText(content.String())}
		}
		if strings.HasPrefix(p.rest(), `\\`) || strings.HasPrefix(p.rest(), `\'`) {
			p.position++
		}
		content.WriteByte(p.nextByte())
	}
	p.failExpecting("a closing '")
	return nil
}

// doubleQuoted reads what follows an opening double quote, which may have escapes, and expressions of its own.
func (p *parser) doubleQuoted() node {
	var (
		parts   stringNode
		content strings.Builder
	)
	endPart := func() {
		parts = append(parts, constantNode{writtenText(content.String())})
		content.Reset()
	}
	for p.err == nil && p.rest() != "" {
		switch {
		case p.cutPrefix(`"`):
			endPart()
			return parts
		case p.cutPrefix(opening):
			endPart()
			parts = append(parts, p.embedded())
		case p.cutPrefix(`\` + opening):
			content.WriteString(opening)
		case strings.HasPrefix(p.rest(), `\`):
			content.WriteString(p.escape())
		default:
			content.WriteByte(p.nextByte())
		}
	}
	p.failExpecting(`a closing "`)
	return nil
}

// jsonEscapes matches a run of the escapes that JSON has too. Two \u in a row may be one character.
var jsonEscapes = regexp.MustCompile(`^(\\[\\"/bfnrt]|\\u[0-9a-fA-F]{4})+`)

// escape reads what begins with a backslash in a double-quoted string.
func (p *parser) escape() string {
	switch {
	case p.cutPrefix(`\a`):
		return "\a"
	case p.cutPrefix(`\v`):
		return "\v"
	}
	var unescaped string
	escapes := p.takeMatch(jsonEscapes)
	if escapes == "" || json.Unmarshal([]byte(`"`+escapes+`"`), &unescaped) != nil {
		p.fail(errors.New(`a string in it has an unknown escape; write \\ for a backslash`))
	}
	return unescaped
}

// cutPrefix is take for the inside of a string, where a space counts.
func (p *parser) cutPrefix(prefix string) bool {
	found := strings.HasPrefix(p.rest(), prefix)
	if found {
		p.position += len(prefix)
	}
	return found
}

func (p *parser) nextByte() byte {
	p.position++
	return p.source[p.position-1]
}
