package expression

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-ci/berth/internal/gitlab"
)

// value is one of the types below. None is changed once it is made.
type value interface {
	// kind names the type for messages, as in "a number".
	kind() string
	// truthy reports whether the value counts as true for !, && and ||.
	truthy() bool
}

type (
	null    struct{}
	boolean bool
	number  float64
	array   []value
	object  map[string]value
	// text is a string that knows which of its parts came from an input. No piece is empty.
	text []piece
	// sensitive stands for the input of that name, whose content is never read. To use it is an error.
	sensitive string
)

type piece struct {
	content   string
	fromInput bool
}

func (null) kind() string      { return "null" }
func (boolean) kind() string   { return "a boolean" }
func (number) kind() string    { return "a number" }
func (array) kind() string     { return "an array" }
func (object) kind() string    { return "an object" }
func (text) kind() string      { return "a string" }
func (sensitive) kind() string { return "a sensitive input" }

func (null) truthy() bool      { return false }
func (b boolean) truthy() bool { return bool(b) }
func (n number) truthy() bool  { return n != 0 }
func (a array) truthy() bool   { return len(a) > 0 }
func (o object) truthy() bool  { return len(o) > 0 }
func (t text) truthy() bool    { return len(t) > 0 }
func (sensitive) truthy() bool { return false }

func (s sensitive) refusal() error {
	return fmt.Errorf("the input %q is sensitive, and a sensitive input cannot be filled in; use a masked variable", string(s))
}

// writtenText returns a string that the job's author wrote.
func writtenText(content string) text { return newText(piece{content: content}) }

// inputText returns a string that comes from an input.
func inputText(content string) text { return newText(piece{content: content, fromInput: true}) }

func newText(only piece) text {
	if only.content == "" {
		return text{}
	}
	return text{only}
}

func (t text) size() (bytes int) {
	for _, piece := range t {
		bytes += len(piece.content)
	}
	return bytes
}

func (t text) String() string {
	var joined strings.Builder
	for _, piece := range t {
		joined.WriteString(piece.content)
	}
	return joined.String()
}

// String writes a number with no exponent, and a whole one with no fraction.
func (n number) String() string {
	if n == 0 {
		return "0" // and not -0
	}
	return strconv.FormatFloat(float64(n), 'f', -1, 64)
}

func (o object) sortedKeys() []string { return slices.Sorted(maps.Keys(o)) }

// kindsByType maps the types that GitLab declares to the kinds of their values.
var kindsByType = map[gitlab.InputType]string{
	gitlab.StringInput:  text{}.kind(),
	gitlab.NumberInput:  number(0).kind(),
	gitlab.BooleanInput: boolean(false).kind(),
	gitlab.ArrayInput:   array{}.kind(),
	gitlab.StructInput:  object{}.kind(),
}

// valueOf decodes an input. Its error goes on from the input's name.
func valueOf(input gitlab.Input) (value, error) {
	if input.Value.Sensitive {
		return sensitive(input.Key), nil
	}
	var decoded any
	if json.Unmarshal(input.Value.Content, &decoded) != nil || decoded == nil {
		return nil, errors.New("has no usable value")
	}
	content := fromJSON(decoded)
	switch declared, known := kindsByType[input.Value.Type]; {
	case !known:
		return nil, fmt.Errorf("has the %w %q", ErrUnknownType, input.Value.Type)
	case declared != content.kind():
		return nil, fmt.Errorf("is declared as %s, but is %s", declared, content.kind())
	}
	return content, nil
}

// ErrUnknownType is wrapped by the error for an input whose type is not one of GitLab 19's.
var ErrUnknownType = errors.New("unknown type")

// fromJSON converts what encoding/json has decoded.
func fromJSON(decoded any) value {
	switch decoded := decoded.(type) {
	case bool:
		return boolean(decoded)
	case float64:
		return number(decoded)
	case string:
		return inputText(decoded)
	case []any:
		elements := make(array, len(decoded))
		for i, element := range decoded {
			elements[i] = fromJSON(element)
		}
		return elements
	case map[string]any:
		members := make(object, len(decoded))
		for key, member := range decoded {
			members[key] = fromJSON(member)
		}
		return members
	}
	return null{}
}
