package check

import (
	"slices"
	"strings"
	"testing"
)

func TestATemplateBecomesTOMLWithTheSameLines(t *testing.T) {
	documents, err := parseYAML([]byte("a: {b: text}\nempty: ''"))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name, template, want string
		gaps                 []int
	}{
		{name: "nothing"},
		{name: "a value", template: `k = "{{ .Values.a.b }}"`, want: `k = "text"`},
		{name: "a quoted value from the root", template: `k = {{ $.Values.a.b | quote }}`, want: `k = "text"`},
		{name: "a value through another function", template: `k = {{ .Values.a.b | upper }}`, want: `k = "{{…}}"`},
		{name: "an empty value", template: `k = '{{ .Values.empty }}'`, want: `k = '{{…}}'`},
		{name: "a key", template: `{{ .Release.Name }} = 1`, want: `"{{…}}" = 1`},
		{name: "an item of a list", template: "k = [\n{{ .Release.Name }},\n]", want: "k = [\n\"{{…}}\",\n]"},
		{name: "braces in an action's string", template: `k = {{ printf "}}" }}`, want: `k = "{{…}}"`},
		{name: "whole statements", template: "a = 1\n{{- include \"x\" . | nindent 2 }}\n{{ template \"y\" }}", want: "a = 1\n\n", gaps: []int{2, 3}},
		{name: "trim markers", template: "a = 1\n{{- if .x -}}\nb = 2\n{{- end -}}\nc = 3", want: "a = 1\n\nb = 2\n\nc = 3"},
		{name: "comments and assignments", template: "{{- /* one\ntwo */ -}}\n{{ $x := 1 }}\na = 1", want: "\n\n\na = 1"},
		{name: "an action of two lines", template: "a = '{{ .x |\nupper }}!'\nb = 2", want: "a = '{{…}}!'\n\nb = 2"},
		{name: "later branches", template: "{{ if .x }}\na = 1\n{{ else if .y }}\na = 2\n{{ else }}\n{{ end }}\nb = 2", want: "\na = 1\n\n\n\n\nb = 2", gaps: []int{3}},
		{name: "nested blocks", template: "{{ range .x }}{{ with .y }}a = 1{{ end }}{{ end }}", want: "a = 1"},
		{name: "a definition prints nothing", template: "{{ define \"x\" }}\nnot TOML\n{{ end }}\na = 1", want: "\n\n\na = 1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			text, gaps, err := renderRoughly(c.template, documents[0])
			if got := withoutPlaceholders(text); got != c.want || !slices.Equal(gaps, c.gaps) || err != nil {
				t.Errorf("got %q with gaps %v (%v), want %q with gaps %v", got, gaps, err, c.want, c.gaps)
			}
		})
	}
}

func TestATemplateThatHelmCannotParseIsAnErrorThatQuotesNothing(t *testing.T) {
	for _, action := range []string{"{{ end }}", "{{ if .x }}", "token = '{{ 1SECRET }}'", "{{ $SECRET }}"} {
		report := File("values.yaml", []byte("runners:\n  config: |\n"+indented(validTemplate+action)))
		if got, want := describe(report), "error 11  syntax"; got != want {
			t.Fatalf("%s: got %q, want %q", action, got, want)
		}
		if message := report.Findings()[0].Message; strings.Contains(message, "SECRET") {
			t.Errorf("%s: the message is %q", action, message)
		}
	}
}
