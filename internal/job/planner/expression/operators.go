package expression

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

func (n unaryNode) evaluate(e *Evaluator) (value, error) {
	operand, err := n.operand.evaluate(e)
	if err != nil {
		return nil, err
	}
	x, isNumber := operand.(number)
	switch {
	case n.operator == "!":
		return boolean(!operand.truthy()), nil
	case !isNumber:
		return nil, fmt.Errorf("the sign %s needs a number, not %s", n.operator, operand.kind())
	case n.operator == "-":
		return -x, nil
	}
	return x, nil
}

func (n binaryNode) evaluate(e *Evaluator) (value, error) {
	left, err := n.left.evaluate(e)
	if err != nil {
		return nil, err
	}
	if n.operator == "||" && left.truthy() || n.operator == "&&" && !left.truthy() {
		return left, nil
	}
	right, err := n.right.evaluate(e)
	if err != nil {
		return nil, err
	}
	switch n.operator {
	case "||", "&&":
		return right, nil
	case "+", "-", "*", "/", "%":
		return e.calculate(n.operator, left, right)
	}
	return e.applyComparison(n.operator, left, right)
}

// calculate applies an arithmetic operator. It converts no type into another.
func (e *Evaluator) calculate(operator string, left, right value) (value, error) {
	if left.kind() == right.kind() {
		switch left := left.(type) {
		case number:
			return arithmetic(operator, float64(left), float64(right.(number)))
		case text:
			if operator == "+" {
				joined := slices.Concat(left, right.(text))
				return joined, e.spend(len(joined) * elementWork)
			}
		}
	}
	return nil, fmt.Errorf("%s does not apply to %s and %s; str and num convert a value", operator, left.kind(), right.kind())
}

func arithmetic(operator string, x, y float64) (value, error) {
	if y == 0 && (operator == "/" || operator == "%") {
		return nil, errors.New("it divides by zero")
	}
	var result float64
	switch operator {
	case "+":
		result = x + y
	case "-":
		result = x - y
	case "*":
		result = x * y
	case "/":
		result = x / y
	case "%":
		result = math.Mod(x, y)
	}
	if !isFinite(result) {
		return nil, errors.New("a result in it is too large for a number")
	}
	return number(result), nil
}

// applyComparison applies ==, !=, <, <=, > or >=. Values of two types are unequal, and have no order.
func (e *Evaluator) applyComparison(operator string, left, right value) (value, error) {
	order, err := e.compare(left, right)
	if _, mixed := errors.AsType[*mixedTypesError](err); mixed && (operator == "==" || operator == "!=") {
		return boolean(operator == "!="), nil
	}
	if err != nil {
		return nil, err
	}
	switch operator {
	case "==":
		return boolean(order == 0), nil
	case "!=":
		return boolean(order != 0), nil
	case "<":
		return boolean(order < 0), nil
	case "<=":
		return boolean(order <= 0), nil
	case ">":
		return boolean(order > 0), nil
	}
	return boolean(order >= 0), nil
}

type mixedTypesError struct{ left, right value }

func (m *mixedTypesError) Error() string {
	return fmt.Sprintf("%s and %s have no order; str and num convert a value", m.left.kind(), m.right.kind())
}

// compare returns a negative number, 0 or a positive one, as left is less than, equal to or greater than right.
func (e *Evaluator) compare(left, right value) (int, error) {
	for _, operand := range []value{left, right} {
		if input, isSensitive := operand.(sensitive); isSensitive {
			return 0, input.refusal()
		}
	}
	if left.kind() != right.kind() {
		return 0, &mixedTypesError{left, right}
	}
	if err := e.spend(elementWork); err != nil {
		return 0, err
	}
	switch left := left.(type) {
	case boolean:
		return cmp.Compare(rank(left), rank(right.(boolean))), nil
	case number:
		return cmp.Compare(left, right.(number)), nil
	case text:
		return e.compareTexts(left, right.(text))
	case array:
		return e.compareArrays(left, right.(array))
	case object:
		return e.compareObjects(left, right.(object))
	}
	return 0, nil // both are null
}

func rank(b boolean) int {
	if b {
		return 1
	}
	return 0
}

func (e *Evaluator) compareTexts(left, right text) (int, error) {
	if err := e.spend(left.size() + right.size()); err != nil {
		return 0, err
	}
	return strings.Compare(left.String(), right.String()), nil
}

func (e *Evaluator) compareArrays(left, right array) (int, error) {
	for i := range min(len(left), len(right)) {
		if order, err := e.compare(left[i], right[i]); order != 0 || err != nil {
			return order, err
		}
	}
	return cmp.Compare(len(left), len(right)), nil
}

// compareObjects goes by length, then by keys, and then by values.
func (e *Evaluator) compareObjects(left, right object) (int, error) {
	if len(left) != len(right) {
		return cmp.Compare(len(left), len(right)), nil
	}
	if err := e.spend(len(left) * elementWork); err != nil {
		return 0, err
	}
	return e.compareArrays(left.keysThenValues(), right.keysThenValues())
}

func (o object) keysThenValues() array {
	flat := make(array, 2*len(o))
	for i, key := range o.sortedKeys() {
		flat[i] = inputText(key)
		flat[len(o)+i] = o[key]
	}
	return flat
}
