package main

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/tools/internal/meaning"
)

// literal matches what prose quotes or spells exactly: code, strings, headers, flags, variables, paths and keys.
var literal = regexp.MustCompile("`[^`]*`" + `|"[^"]*"|\[\[?[\w.]+\]\]?|--[a-z-]+|\$\w+|(?:~|\B)/[\w./-]*\w|\w+_[\w*]+`)

func markdown(prose string) string {
	prose = literal.ReplaceAllStringFunc(prose, func(text string) string { return "`" + strings.Trim(text, "`") + "`" })
	return strings.ReplaceAll(prose, "|", `\|`)
}

var notInAnchors = regexp.MustCompile(`[^a-z0-9_-]`)

func link(text string, table *config.Setting) string {
	return fmt.Sprintf("[%s](#%s)", text, notInAnchors.ReplaceAllString(strings.ToLower(table.Path), ""))
}

// keyPages writes a section for each table. Tables of one type share the section of the first.
type keyPages struct {
	strings.Builder
	meanings meaning.Index
	sections map[reflect.Type]*config.Setting
}

func renderKeys(meanings meaning.Index) string {
	pages := keyPages{meanings: meanings, sections: map[reflect.Type]*config.Setting{}}
	pages.section(config.Catalog())
	return pages.String()
}

func (p *keyPages) section(table *config.Setting) {
	switch depth := strings.Count(table.Path, "."); {
	case table.Path == "":
		p.WriteString("\n## Top level\n")
	case depth <= 1:
		fmt.Fprintf(p, "\n## `%s`\n", table.Header())
	default:
		fmt.Fprintf(p, "\n### `%s`\n", table.Header())
	}
	p.WriteString("\n| Key | Type | Meaning |\n|---|---|---|\n")
	var below []*config.Setting
	for _, key := range table.Keys {
		if key.Support != config.Honoured {
			continue
		}
		typeName := nameOf(key.Type)
		if inner := key.Table(); inner != nil {
			if p.sections[inner] == nil {
				p.sections[inner] = key
				below = append(below, key)
			}
			typeName = link(typeName, p.sections[inner])
		}
		fmt.Fprintf(p, "| `%s` | %s | %s |\n", key.Name, typeName, markdown(p.meanings[key.Field]))
	}
	for _, key := range below {
		p.section(key)
	}
}

func nameOf(t reflect.Type) string {
	switch t {
	case reflect.TypeFor[config.Duration]():
		return "duration"
	case reflect.TypeFor[time.Time]():
		return "date-time"
	case reflect.TypeFor[config.Overlay]():
		return "table"
	case reflect.TypeFor[config.StringList]():
		return "string or list"
	}
	switch t.Kind() {
	case reflect.Pointer:
		return nameOf(t.Elem())
	case reflect.Slice:
		return "list of " + pluralOf(t.Elem())
	case reflect.Map:
		return "table of " + pluralOf(t.Elem())
	case reflect.Struct:
		return "table"
	default:
		return meaning.ScalarName(t)
	}
}

// pluralOf names several values of a type, as in "strings" or "lists of strings".
func pluralOf(t reflect.Type) string {
	name := nameOf(t)
	if container, element, isContainer := strings.Cut(name, " of "); isContainer {
		return container + "s of " + element
	}
	return name + "s"
}

func renderCompatibility() string {
	var page strings.Builder
	for _, section := range []struct {
		title   string
		support config.Support
	}{
		{"Keys that stop `run`", config.Restricting},
		{"Unsupported keys", config.Unsupported},
		{"Unnecessary keys", config.Unnecessary},
		{"Other executors' tables", config.OtherExecutor},
		{"Keys that gitlab-runner ignores too", config.Obsolete},
	} {
		fmt.Fprintf(&page, "\n## %s\n\n| Key | Reason |\n|---|---|\n", section.title)
		var reasons []string
		paths := map[string][]string{}
		for _, key := range config.Catalog().All() {
			if key.Support == section.support && key.Reason != "" {
				if !slices.Contains(reasons, key.Reason) {
					reasons = append(reasons, key.Reason)
				}
				paths[key.Reason] = append(paths[key.Reason], key.Path)
			}
		}
		for _, reason := range reasons {
			fmt.Fprintf(&page, "| `%s` | %s. |\n", strings.Join(paths[reason], "`, `"), markdown(meaning.Capitalized(reason)))
		}
	}
	page.WriteString("\n## Feature flags\n\n| Flag | Here | Effect or reason |\n|---|---|---|\n")
	for _, group := range config.FlagGroups {
		fmt.Fprintf(&page, "| `%s` | %s | %s. |\n", strings.Join(group.Names(), "`, `"), supportLabel(group), markdown(meaning.Capitalized(group.Reason)))
	}
	return page.String()
}

func supportLabel(group config.FlagGroup) string {
	switch group.Support {
	case config.Honoured:
		return "honoured"
	case config.Unnecessary:
		return "unnecessary"
	default:
		return fmt.Sprintf("unsupported if %t", !group.ActsAs)
	}
}
