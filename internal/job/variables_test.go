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
