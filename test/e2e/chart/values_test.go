//go:build e2e

package chart

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/check"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/helmvalues"
)

const everyKey = "testdata/every-key.yaml"

var otherFiles = flag.String("values", "", "a `pattern` of values files for gitlab-runner's chart, to measure too")

// leaf is a scalar, or an item of a list. Only shards are looked into.
type leaf struct {
	// name is its path as a note gives it.
	name  string
	value any
	// with returns the whole values with another in its place, or without it for nil.
	with func(any) any
}

func leavesOf(at leaf) (leaves []leaf) {
	switch value := at.value.(type) {
	case values:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			leaves = append(leaves, leavesOf(leaf{strings.TrimPrefix(at.name+"."+name, "."), value[name], func(other any) any {
				table := maps.Clone(value)
				if table[name] = other; other == nil {
					delete(table, name)
				}
				return at.with(table)
			}})...)
		}
	case []any:
		for i, item := range value {
			inner := leaf{at.name + "." + strconv.Itoa(i), item, func(other any) any {
				list := slices.Clone(value)
				if list[i] = other; other == nil {
					list = slices.Delete(list, i, i+1)
				}
				return at.with(list)
			}}
			if fields, _ := item.(values); fields["name"] != nil {
				inner.name = fmt.Sprint(at.name, ".", fields["name"])
			}
			if at.name == "shards" {
				leaves = append(leaves, leavesOf(inner)...)
			} else {
				leaves = append(leaves, inner)
			}
		}
	default:
		if value != nil && value != "" {
			leaves = []leaf{at}
		}
	}
	return leaves
}

func allLeaves(v values) []leaf { return leavesOf(leaf{"", v, func(whole any) any { return whole }}) }

var otherChoices = map[string]string{"IfNotPresent": "Never", "info": "debug", "runner": "json", "ReadWriteOnce": "ReadWriteMany"}

func (l leaf) altered() any {
	switch value := l.value.(type) {
	case bool:
		return !value
	case float64:
		return value + 1
	case string:
		if other, isChoice := otherChoices[value]; isChoice {
			return other
		}
		return value + "x"
	}
	return nil
}

// isIgnored reports whether a note says so of the leaf, or of a table or list that it is in.
func (l leaf) isIgnored(notes map[string]string) bool {
	for key, message := range notes {
		if strings.HasPrefix(l.name+".", key+".") && strings.HasPrefix(message, "ignored") {
			return true
		}
	}
	return false
}

// fateOf finds out what becomes of a value, by rendering without it, and then with another.
func fateOf(l leaf, base release) string {
	if l.isIgnored(base.notes()) {
		return "noted"
	}
	if without, err := tryRender(l.with(nil).(values)); err != nil || without.Manifest != base.Manifest {
		return "effect"
	}
	switch other, err := tryRender(l.with(l.altered()).(values)); {
	case err != nil:
		return "silent"
	case other.Manifest != base.Manifest:
		return "effect"
	case l.isIgnored(other.notes()):
		return "default, and noted once changed"
	}
	return "silent"
}

func expectNothingSilent(t *testing.T, v values) {
	t.Helper()
	base, fates := render(t, v), map[string]int{}
	expectCheckAgrees(t, v, base)
	for _, l := range allLeaves(v) {
		fate := fateOf(l, base)
		if fates[fate]++; fate == "silent" {
			t.Errorf("%s has no effect and no note", l.name)
		}
	}
	t.Log(fates)

	// The notes must be true, too. A variable stays in the pod, whether or not anything reads it.
	isDropped := func(l leaf) bool {
		return l.isIgnored(base.notes()) && !strings.HasPrefix(l.name, "envVars") && !strings.HasPrefix(l.name, "extraEnv")
	}
	for {
		leaves := allLeaves(v)
		index := slices.IndexFunc(leaves, isDropped)
		if index < 0 {
			break
		}
		v = leaves[index].with(nil).(values)
	}
	if diff := cmp.Diff(base.Manifest, render(t, v).Manifest); diff != "" {
		t.Errorf("a value that is said to be ignored has an effect:\n%s", diff)
	}
}

// checked returns what `berth check` says of the values themselves, and not of the configs in them.
func checked(t *testing.T, v values) (notes map[string]string, refused bool) {
	t.Helper()
	text, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	notes = map[string]string{}
	for _, f := range check.File("values.yaml", text).Findings() {
		if f.Code == helmvalues.CodeDifference || strings.HasPrefix(f.Message, "ignored: ") {
			notes[f.Key] = f.Message
		}
		refused = refused || f.Severity == config.SeverityError && strings.HasPrefix(f.Message, "the chart refuses it")
	}
	return notes, refused
}

func expectCheckAgrees(t *testing.T, v values, r release) {
	t.Helper()
	notes, refused := checked(t, v)
	if diff := cmp.Diff(r.notes(), notes); diff != "" || refused {
		t.Errorf("refused by check: %v; notes (-helm +check):\n%s", refused, diff)
	}
}

func TestEveryValueHasAnEffectOrANote(t *testing.T) {
	t.Parallel()
	var names []string
	for i, v := range readDocuments(t, everyKey) {
		for _, l := range allLeaves(v) {
			names = append(names, strings.TrimPrefix(l.name, "shards.vms.")+".")
		}
		t.Run(strconv.Itoa(i+1), func(t *testing.T) {
			t.Parallel()
			expectNothingSilent(t, v)
		})
	}
	var expectSet func(path string, table *helmvalues.Key)
	expectSet = func(path string, table *helmvalues.Key) {
		for name, key := range table.Keys {
			if !slices.ContainsFunc(names, func(set string) bool { return strings.HasPrefix(set, path+name+".") }) {
				t.Errorf("%s does not set %s", everyKey, path+name)
			}
			expectSet(path+name+".", key)
		}
	}
	expectSet("", helmvalues.Root())
}

// Each file gets what any move takes: Berth's image, and a runner's token if it has none.
func TestOtherValuesFiles(t *testing.T) {
	paths, _ := filepath.Glob(*otherFiles)
	if len(paths) == 0 {
		t.Skip("name some with -values")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			v := readDocuments(t, path)[0]
			v["image"] = values{"image": "berth"}
			if given := helmvalues.Values(v); !given.IsSet("runnerToken") && !given.IsSet("runners.secret") {
				v["runnerToken"] = "glrt-example"
			}
			expectNothingSilent(t, v)
		})
	}
}

func TestCheckRefusesWhatTheSchemaDoes(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]bool{
		"concurrent: many": true, "concurrent: 0": true, "concurrent: 1.5": true, "logLevel: loud": true, "metrics: {port: 80}": true,
		"tolerations: {key: a}": true, "nodeSelector: [a]": true, "volumes: [a]": true, "operator: {enable: true}": true, "name: Big": true,
		"shards: [{runnerToken: glrt-a}]": true, "shards: [{name: a, runnerToken: glrt-a, replicas: -1}]": true, "shards: [null]": true,
		"tolerations: {}": false, "hostname: null": false, "rbac: {create: yes}": false, "useTini: [any]": false, "unheardOf: 1": false,
	} {
		v := parse(t, "image: {image: berth}\nrunnerToken: glrt-a\n"+text)
		_, err := tryRender(v)
		_, refused := checked(t, v)
		if bySchema := err != nil && strings.Contains(err.Error(), "schema"); bySchema != want || refused != want || !want && err != nil {
			t.Errorf("%s: refused by check: %v; want %v; helm says: %v", text, refused, want, err)
		}
	}
}
