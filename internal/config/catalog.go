package config

import (
	"reflect"
	"slices"
	"strings"
	"sync"
)

// Support says how Berth treats one of gitlab-runner's keys or feature flags.
type Support int

const (
	// Honoured keys take effect.
	Honoured Support = iota
	// Unnecessary keys tune something that Berth does not do.
	Unnecessary
	// Unsupported keys ask for something that Berth lacks, and that jobs can run without.
	Unsupported
	// Restricting keys are unsupported too, but without them jobs could do what their owner forbade.
	Restricting
	// OtherExecutor keys belong to an executor that Berth does not have.
	OtherExecutor
	// Obsolete keys are accepted by gitlab-runner, and unused there as well.
	Obsolete
)

// Setting is a key that Berth or gitlab-runner reads.
type Setting struct {
	// Path is dotted, and Name is its last part.
	Path, Name string
	// Type is what the value is decoded into.
	Type    reflect.Type
	Support Support
	// Reason explains any Support but Honoured. It is empty for a key that is covered by its table's finding.
	Reason string
	// Field is the Go field of a key that is honoured, as "Type.Field".
	Field string
	// Keys are those of a table, or of each table in a list.
	Keys []*Setting

	parent *Setting
	// registered is the value that gitlab-runner's `register` writes, where that is not zero.
	registered string
}

// Catalog returns the top-level table. Callers must not change it.
func Catalog() *Setting { return catalog() }

var catalog = sync.OnceValue(func() *Setting {
	root := &Setting{Type: reflect.TypeFor[Config]()}
	root.addFields()
	for _, group := range upstreamKeys {
		for table := range strings.FieldsSeq(group.tables) {
			root.Find(strings.TrimPrefix(table, ".")).addGroup(group)
		}
	}
	return root
})

func (s *Setting) add(key *Setting) *Setting {
	key.Path = joinKey(s.Path, key.Name)
	key.parent = s
	s.Keys = append(s.Keys, key)
	return key
}

func (s *Setting) addFields() {
	table := s.Table()
	if table == nil {
		return
	}
	for i, name := range fieldNames(table) {
		field := table.Field(i)
		key := &Setting{Name: name, Type: field.Type, Support: s.Support}
		if s.Support == Honoured {
			key.Field = table.Name() + "." + field.Name
		}
		s.add(key).addFields()
	}
}

func (s *Setting) addGroup(group keyGroup) {
	for word := range strings.FieldsSeq(group.keys) {
		word, registered, _ := strings.Cut(word, "=")
		name, typeName, _ := strings.Cut(word, ":")
		key := &Setting{Name: name, Type: upstreamTypes[typeName], Support: group.support, Reason: group.reason, registered: registered}
		if group.support == sameAsTable {
			key.Support = s.Support
		}
		s.add(key).addFields()
	}
}

// Table returns the struct type of a table or of a list's tables, and nil for any other key.
func (s *Setting) Table() reflect.Type {
	t := s.Type
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if !isTable(t) {
		return nil
	}
	return t
}

// Overlaid returns the runner's table that this table of a cell overrides, and nil for any other key.
func (s *Setting) Overlaid() *Setting {
	if s.Type != reflect.TypeFor[Overlay]() {
		return nil
	}
	return s.parent.parent.key(s.Name)
}

// Header returns the line that opens a table.
func (s *Setting) Header() string {
	if s.Type.Kind() == reflect.Slice {
		return "[[" + s.Path + "]]"
	}
	return "[" + s.Path + "]"
}

// Find follows a dotted path in any letter case. It returns nil if there is no such key.
func (s *Setting) Find(path string) *Setting {
	if path == "" {
		return s
	}
	name, rest, _ := strings.Cut(path, ".")
	if key := s.key(name); key != nil {
		return key.Find(rest)
	}
	return nil
}

func (s *Setting) key(name string) *Setting {
	if index := slices.IndexFunc(s.Keys, func(key *Setting) bool { return strings.EqualFold(key.Name, name) }); index >= 0 {
		return s.Keys[index]
	}
	return nil
}

// All returns every key below s, each table before its keys.
func (s *Setting) All() []*Setting {
	var all []*Setting
	for _, key := range s.Keys {
		all = append(append(all, key), key.All()...)
	}
	return all
}
