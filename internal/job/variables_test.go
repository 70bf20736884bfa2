package job

import (
	"math/rand/v2"
	"os"
	"strings"
	"testing"
)

func TestUnclosedBracesExpandAsInTheStandardLibrary(t *testing.T) {
	lookup := func(name string) string { return map[string]string{"$": "$", "A": "a"}[name] }
	for seed := range uint64(5000) {
		random := rand.New(rand.NewPCG(seed, 1))
		var pieces []string
		for range random.IntN(12) {
			pieces = append(pieces, []string{"$", "${", "{", "}", "A", " "}[random.IntN(6)])
		}
		text := strings.Join(pieces, "")
		if got, want := Expand(text, lookup), os.Expand(text, lookup); got != want {
			t.Fatalf("%q comes to %q, want %q", text, got, want)
		}
	}
}

func TestAVariableCannotLeadAPathOutOfItsFolder(t *testing.T) {
	plan := &Plan{Record: Record{Masks: []string{"masked-value"}}}
	for value, want := range map[string]string{
		"web/shop":     "/mnt/web/shop/cache",
		"a/../..":      "may not climb",
		"":             "names no folder",
		"./":           "names no folder",
		"masked-value": "holds a masked value",
	} {
		got, err := plan.ExpandPath("volumes", "/mnt/$NAME/cache", func(string) string { return value })
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("with %q: got %q, want %q", value, got, want)
		}
	}
}
