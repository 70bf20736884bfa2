package expression

import (
	"encoding/json"
	"strconv"
	"strings"
)

// format returns a value as a string. An array or an object becomes JSON.
func (e *Evaluator) format(v value) (text, error) {
	var formatted text
	switch v := v.(type) {
	case text:
		formatted = v
	case null:
		formatted = writtenText("<null>")
	case boolean:
		formatted = writtenText(strconv.FormatBool(bool(v)))
	case number:
		formatted = writtenText(v.String())
	default:
		plain, err := e.toJSON(v)
		if err != nil {
			return nil, err
		}
		var encoded strings.Builder
		encoder := json.NewEncoder(&encoded)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(plain); err != nil {
			return nil, err
		}
		formatted = inputText(strings.TrimSuffix(encoded.String(), "\n"))
	}
	return formatted, e.spend(formatted.size())
}

// elementWork is what an element of an array or an object counts as, besides its text.
const elementWork = 16

// toJSON converts a value to what encoding/json encodes. It counts as it goes, since an array can hold one large input many times.
func (e *Evaluator) toJSON(v value) (plain any, err error) {
	if err := e.spend(elementWork); err != nil {
		return nil, err
	}
	switch v := v.(type) {
	case sensitive:
		return nil, v.refusal()
	case null:
		return nil, nil
	case text:
		return e.join(v)
	case array:
		elements := make([]any, len(v))
		for i, element := range v {
			if elements[i], err = e.toJSON(element); err != nil {
				return nil, err
			}
		}
		return elements, nil
	case object:
		members := make(map[string]any, len(v))
		for _, key := range v.sortedKeys() {
			if err := e.spend(len(key)); err != nil {
				return nil, err
			}
			if members[key], err = e.toJSON(v[key]); err != nil {
				return nil, err
			}
		}
		return members, nil
	}
	return v, nil
}

// join returns a text's content, and counts it.
func (e *Evaluator) join(t text) (string, error) {
	if err := e.spend(t.size()); err != nil {
		return "", err
	}
	return t.String(), nil
}
