package expression

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// node is a part of a parsed expression. Its value is never a sensitive input, though an object may hold one.
type node interface {
	evaluate(*Evaluator) (value, error)
}

type (
	constantNode struct{ value value }
	nameNode     string
	// stringNode is a double-quoted string: its text, and the expressions in between.
	stringNode []node
	arrayNode  []node
	objectNode []member
	// selectionNode is from.key or from[key]. Messages call from by its source.
	selectionNode struct {
		from, key  node
		fromSource string
	}
	callNode struct {
		function  string
		arguments []node
	}
	unaryNode struct {
		operator string
		operand  node
	}
	binaryNode struct {
		operator    string
		left, right node
	}
)

type member struct{ key, value node }

func (e *Evaluator) evaluateAsText(tree node) (text, error) {
	result, err := tree.evaluate(e)
	if err != nil {
		return nil, err
	}
	return e.format(result)
}

func (n constantNode) evaluate(*Evaluator) (value, error) { return n.value, nil }

func (n nameNode) evaluate(e *Evaluator) (value, error) {
	if n != "job" {
		return nil, fmt.Errorf(`%s is not defined: only job.inputs is. Write \%s for braces that are no expression`, string(n), opening)
	}
	return e.job, nil
}

func (n stringNode) evaluate(e *Evaluator) (value, error) {
	joined := text{}
	for _, part := range n {
		pieces, err := e.evaluateAsText(part)
		if err != nil {
			return nil, err
		}
		joined = append(joined, pieces...)
	}
	return joined, nil
}

func (n arrayNode) evaluate(e *Evaluator) (_ value, err error) {
	elements := make(array, len(n))
	for i, element := range n {
		if elements[i], err = element.evaluate(e); err != nil {
			return nil, err
		}
	}
	return elements, nil
}

func (n objectNode) evaluate(e *Evaluator) (value, error) {
	members := object{}
	for _, member := range n {
		key, err := member.key.evaluate(e)
		if err != nil {
			return nil, err
		}
		name, err := e.keyName(key)
		if err != nil {
			return nil, err
		}
		if members[name], err = member.value.evaluate(e); err != nil {
			return nil, err
		}
	}
	return members, nil
}

func (e *Evaluator) keyName(key value) (string, error) {
	name, isText := key.(text)
	if !isText {
		return "", fmt.Errorf("an object's key must be a string, not %s", key.kind())
	}
	return e.join(name)
}

func (n selectionNode) evaluate(e *Evaluator) (value, error) {
	from, err := n.from.evaluate(e)
	if err != nil {
		return nil, err
	}
	key, err := n.key.evaluate(e)
	if err != nil {
		return nil, err
	}
	switch from := from.(type) {
	case object:
		return n.member(e, from, key)
	case array:
		return n.element(from, key)
	}
	return nil, fmt.Errorf("%s is %s, which has no members or elements", n.fromSource, from.kind())
}

// maxListedKeys is the most keys that a message lists.
const maxListedKeys = 20

func (n selectionNode) member(e *Evaluator, from object, key value) (value, error) {
	name, err := e.keyName(key)
	if err != nil {
		return nil, err
	}
	found, exists := from[name]
	if input, isSensitive := found.(sensitive); isSensitive {
		return nil, input.refusal()
	}
	if exists {
		return found, nil
	}
	keys := from.sortedKeys()
	for _, other := range keys {
		if strings.HasPrefix(other, name+"-") { // which was read as a subtraction
			return nil, fmt.Errorf("%s has no %q; write %[1]s[%[3]q] for a name with a dash", n.fromSource, name, other)
		}
	}
	if len(keys) == 0 || len(keys) > maxListedKeys {
		return nil, fmt.Errorf("%s has no %q", n.fromSource, name)
	}
	return nil, fmt.Errorf("%s has no %q, only %s", n.fromSource, name, strings.Join(keys, ", "))
}

func (n selectionNode) element(from array, key value) (value, error) {
	index, isNumber := key.(number)
	switch {
	case !isNumber:
		return nil, fmt.Errorf("%s is an array, so its index must be a number, not %s", n.fromSource, key.kind())
	case index < 0 || index >= number(len(from)) || float64(index) != math.Trunc(float64(index)):
		return nil, fmt.Errorf("%s has no element %s: its length is %d", n.fromSource, index, len(from))
	}
	return from[int(index)], nil
}

// functions each take one argument.
var functions = map[string]func(*Evaluator, value) (value, error){
	"str":  (*Evaluator).toString,
	"num":  (*Evaluator).toNumber,
	"bool": (*Evaluator).toBoolean,
}

func (n callNode) evaluate(e *Evaluator) (value, error) {
	function := functions[n.function]
	switch {
	case function == nil:
		return nil, fmt.Errorf("there is no function %s, only str, num and bool", n.function)
	case len(n.arguments) != 1:
		return nil, fmt.Errorf("%s takes one argument, not %d", n.function, len(n.arguments))
	}
	argument, err := n.arguments[0].evaluate(e)
	if err != nil {
		return nil, err
	}
	return function(e, argument)
}

func (e *Evaluator) toString(argument value) (value, error) { return e.format(argument) }

func (*Evaluator) toBoolean(argument value) (value, error) { return boolean(argument.truthy()), nil }

func (e *Evaluator) toNumber(argument value) (value, error) {
	switch argument := argument.(type) {
	case number:
		return argument, nil
	case text:
		digits, err := e.join(argument)
		if err != nil {
			return nil, err
		}
		parsed, err := strconv.ParseFloat(digits, 64)
		if err != nil || !isFinite(parsed) {
			return nil, errors.New("the string that num is given is not a number")
		}
		return number(parsed), nil
	}
	return nil, fmt.Errorf("num takes a string, not %s", argument.kind())
}

func isFinite(x float64) bool { return !math.IsInf(x, 0) && !math.IsNaN(x) }
