package agent

import (
	"strings"
	"testing"
)

var someVariables = map[string]string{"V": "v1.2", "A": "xaxs", "SHA": "0123456789abcdef", "GLOB": "*.o", "EMPTY": "", "INNER": "$V", "N": "3"}

var expansions = map[string]string{
	"./${OUT:-dist}":      "./dist",
	"out/${EMPTY:-a}":     "out/a",
	"${X:-${Y:-$V}}":      "v1.2",
	"${V:+with}${X:+out}": "with",
	"pkg-${V#v}.tgz":      "pkg-1.2.tgz",
	"${A%s}":              "xax",
	"${A//x/y}":           "yays",
	"app-${SHA:0:8}":      "app-01234567",
	"${A^^}-$((N+1))":     "XAXS-4",
	"$INNER":              "$V",
	`\$V`:                 "$V",
	`a\\b`:                `a\b`,
	`\[id\].js`:           `\[id\].js`,
	`"$V" it's`:           `"v1.2" it's`,
	"~/.m2":               "~/.m2",
	"{a,b}/**/$GLOB":      "{a,b}/**/*.o",
	"price$":              "price$",
	"":                    "",
}

var faultyExpansions = []string{"./${X:?}", "./$(echo a)", "./`echo a`", "./${V", "./${X:=a}", "$((1/0))", "${a.b}"}

func TestPathsAreExpandedAsBetweenDoubleQuotes(t *testing.T) {
	for text, want := range expansions {
		if got, err := expandQuoted(text, someVariables); got != want || err != nil {
			t.Errorf("%s: got %q and %v, want %q", text, got, err, want)
		}
	}
	for _, text := range append(faultyExpansions, strings.Repeat("$((", 1<<20)) {
		if got, err := expandQuoted(text, someVariables); err == nil {
			t.Errorf("%.50s: got %q and no error", text, got)
		}
	}
}

func FuzzExpansionLeavesPlainTextAlone(f *testing.F) {
	for text := range expansions {
		f.Add(text)
	}
	for _, text := range faultyExpansions {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := expandQuoted(text, someVariables)
		if err == nil && got != text && !strings.ContainsAny(text, "$`\\\x00\r") {
			t.Errorf("%q became %q", text, got)
		}
	})
}
