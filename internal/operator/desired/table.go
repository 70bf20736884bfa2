package desired

import (
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	kubejson "k8s.io/apimachinery/pkg/util/json"
)

// table is a table of config.toml, decoded from the spec's JSON. It is untyped, since package config validates the rendered file.
type table map[string]any

// readTable decodes a table of the spec. For nil it returns an empty one.
func readTable(raw *runtime.RawExtension) (table, error) {
	read := map[string]any{}
	if raw == nil || len(raw.Raw) == 0 {
		return read, nil
	}
	if err := kubejson.Unmarshal(raw.Raw, &read); err != nil { // unlike encoding/json, this keeps integers
		return nil, err
	}
	t := table(read)
	if inner, ok := read["kubernetes"].(map[string]any); ok { // a cell's
		return t, table(inner).mapTolerations()
	}
	return t, t.mapTolerations()
}

// subtable returns the table of that name, and adds it if there is none.
func (t table) subtable(name string) table {
	inner, ok := t[name].(map[string]any)
	if !ok {
		inner = map[string]any{}
		t[name] = inner
	}
	return inner
}

// mapTolerations converts node_tolerations from a pod's list to a map. The CRD accepts any shape there, so this rejects all others.
func (t table) mapTolerations() error {
	const key = "node_tolerations"
	if t[key] == nil {
		return nil
	}
	text, err := json.Marshal(t[key])
	if err != nil {
		return err
	}
	list, err := readTolerations(text)
	if err == nil {
		t[key], err = tolerationTable(list)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}
