// Package figure collects what tests measure, so that `make bench` can print it as the tables of the docs.
package figure

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"testing"
)

// Figure is one cell of a table.
type Figure struct {
	Table, Row, Column, Value string
}

// Record logs a figure, whose value is formatted as by fmt.Sprintf.
// If BERTH_FIGURES names a file, the figure is also added to that. Any number of tests and processes may do so at once.
func Record(t testing.TB, table, row, column, format string, args ...any) {
	t.Helper()
	figure := Figure{Table: table, Row: row, Column: column, Value: fmt.Sprintf(format, args...)}
	t.Logf("%s (%s): %s", row, column, figure.Value)
	if path := os.Getenv("BERTH_FIGURES"); path != "" {
		if err := figure.appendTo(path); err != nil {
			t.Errorf("saving a figure: %v", err)
		}
	}
}

func (f Figure) appendTo(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(f), file.Close())
}
