package figure

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
)

// Read returns the figures of a file that Record has written.
func Read(file io.Reader) ([]Figure, error) {
	var figures []Figure
	for decoder := json.NewDecoder(file); decoder.More(); {
		var figure Figure
		if err := decoder.Decode(&figure); err != nil {
			return nil, fmt.Errorf("reading figure %d: %w", len(figures)+1, err)
		}
		figures = append(figures, figure)
	}
	return figures, nil
}

// Markdown returns the figures as tables. Tables, rows and columns are in the order of their first figure.
// A cell that was recorded more than once shows all its values.
func Markdown(figures []Figure) string {
	var tables []string
	for _, title := range distinct(figures, func(f Figure) string { return f.Table }) {
		own := slices.DeleteFunc(slices.Clone(figures), func(f Figure) bool { return f.Table != title })
		tables = append(tables, "## "+title+"\n\n"+table(own))
	}
	return strings.Join(tables, "\n")
}

func table(figures []Figure) string {
	type cell struct{ row, column string }
	values := map[cell][]string{}
	for _, f := range figures {
		at := cell{f.Row, f.Column}
		values[at] = append(values[at], f.Value)
	}

	var text strings.Builder
	columns := distinct(figures, func(f Figure) string { return f.Column })
	text.WriteString(line("Measure", columns))
	text.WriteString(strings.Repeat("|---", 1+len(columns)) + "|\n")
	for _, row := range distinct(figures, func(f Figure) string { return f.Row }) {
		var cells []string
		for _, column := range columns {
			cells = append(cells, strings.Join(values[cell{row, column}], "; "))
		}
		text.WriteString(line(row, cells))
	}
	return text.String()
}

var escapeCell = strings.NewReplacer("|", `\|`, "\n", " ").Replace

func line(first string, rest []string) string {
	var text strings.Builder
	for _, cell := range append([]string{first}, rest...) {
		text.WriteString(strings.TrimRight("| "+escapeCell(cell), " ") + " ")
	}
	return text.String() + "|\n"
}

func distinct(figures []Figure, field func(Figure) string) (names []string) {
	for _, f := range figures {
		if !slices.Contains(names, field(f)) {
			names = append(names, field(f))
		}
	}
	return names
}
