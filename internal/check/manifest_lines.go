package check

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/operator/desired"
)

// This file maps the keys and lines of the operator's config.toml back to those of its manifest.

var listIndex = regexp.MustCompile(`\[\d+\]`)

// finding returns a finding at a field of the manifest, such as "spec.entries[1].limit".
func (m *manifest) finding(file, field string, severity config.Severity, code, message string) config.Finding {
	path := strings.Split(strings.NewReplacer("[", ".", "]", "").Replace(field), ".")
	return config.Finding{
		File:     file,
		Line:     nearestLine(m.node, path, itemAt),
		Key:      listIndex.ReplaceAllString(field, ""),
		Severity: severity,
		Code:     code,
		Message:  message,
	}
}

func (m *manifest) entryPath(index int) string {
	if m.Kind == desired.Runner {
		return "spec"
	}
	return fmt.Sprintf("spec.entries[%d]", index)
}

// fieldNamedIn returns the field of the spec that a message of the operator's begins with, or else the spec.
func (m *manifest) fieldNamedIn(message string) string {
	first, _, _ := strings.Cut(message, " ")
	if name := strings.TrimSuffix(first, ":"); member(member(m.node, "spec"), name) != nil {
		return "spec." + name
	}
	return "spec"
}

// fieldOf returns the manifest's name for a finding's key.
func (m *manifest) fieldOf(key string) string {
	return strings.Join(m.specPath(strings.Split(key, ".")), ".")
}

// specPath converts a path of config.toml to one of the manifest. It may have an index after each list's name.
func (m *manifest) specPath(path []string) []string {
	spec := []string{"spec"}
	if path[0] != "runners" {
		return append(spec, path...)
	}
	entry := []string{"spec", "entries"}
	rest := path[1:]
	if len(rest) > 0 && isIndex(rest[0]) {
		entry = append(entry, rest[0])
		rest = rest[1:]
	}
	if m.Kind == desired.Runner {
		entry = spec
	}
	switch {
	case len(rest) == 0:
		return entry
	case rest[0] == "url":
		return append(spec, "gitlab_instance_url")
	case rest[0] == "token":
		return append(entry, "authentication")
	case rest[0] == "kubernetes":
		return slices.Concat(entry, []string{"executor_config"}, rest[1:])
	}
	return slices.Concat(entry, rest)
}

func isIndex(name string) bool {
	_, err := strconv.Atoi(name)
	return err == nil
}

// lineFinder maps the lines of the operator's config to those of the manifest.
func (m *manifest) lineFinder(text []byte) func(int) int {
	lines := map[int]int{}
	for line, path := range pathsByLine(text) {
		lines[line] = nearestLine(m.node, m.specPath(path), itemAt)
	}
	return func(line int) int { return cmp.Or(lines[line], m.node.Line) }
}

// pathsByLine returns the path of each header and key of valid TOML, with an index after each list of tables.
func pathsByLine(text []byte) map[int][]string {
	var (
		parser unstable.Parser
		table  []string
		paths  = map[int][]string{}
		// lengths counts the tables of each list so far, by its path.
		lengths    = map[string]int{}
		line, read = 1, 0
	)
	parser.Reset(text)
	for parser.NextExpression() {
		expression := parser.Expression()
		var path []string
		if expression.Kind == unstable.KeyValue {
			path = slices.Clone(table)
		}
		for names := expression.Key(); names.Next(); {
			name := names.Node()
			line += bytes.Count(text[read:name.Raw.Offset], []byte("\n"))
			read = int(name.Raw.Offset)
			path = append(path, string(name.Data))
			list := strings.Join(path, "\x00")
			if expression.Kind == unstable.ArrayTable && names.IsLast() {
				lengths[list]++
			}
			if lengths[list] > 0 {
				path = append(path, strconv.Itoa(lengths[list]-1))
			}
		}
		paths[line] = path
		if expression.Kind != unstable.KeyValue {
			table = path
		}
	}
	return paths
}
