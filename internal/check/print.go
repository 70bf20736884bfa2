package check

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/status"
)

// Counts counts findings by severity.
type Counts struct{ Errors, Warnings, Notes int }

// Count adds up the findings of the reports.
func Count(reports ...*Report) (counts Counts) {
	for _, report := range reports {
		for _, finding := range report.Findings() {
			switch finding.Severity {
			case config.SeverityError:
				counts.Errors++
			case config.SeverityWarning:
				counts.Warnings++
			default:
				counts.Notes++
			}
		}
	}
	return counts
}

func (c Counts) String() string {
	var parts []string
	for _, part := range []struct {
		count int
		noun  string
	}{{c.Errors, "error"}, {c.Warnings, "warning"}, {c.Notes, "note"}} {
		if part.count == 1 {
			parts = append(parts, "1 "+part.noun)
		} else if part.count > 1 {
			parts = append(parts, fmt.Sprintf("%d %ss", part.count, part.noun))
		}
	}
	if parts == nil {
		return "nothing to report"
	}
	return strings.Join(parts, ", ")
}

// WriteJSON writes one array with the findings of all reports.
func WriteJSON(out io.Writer, reports []*Report) error {
	findings := config.Findings{}
	for _, report := range reports {
		findings = append(findings, report.Findings()...)
	}
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(findings)
}

// WriteText writes the reports for people. Each finding starts with "file:line: severity:", which editors follow.
func WriteText(out io.Writer, reports []*Report) error {
	var text strings.Builder
	for i, report := range reports {
		if i > 0 {
			text.WriteString("\n")
		}
		for _, f := range report.Findings() {
			where := f.File
			if f.Line > 0 {
				where = fmt.Sprintf("%s:%d", f.File, f.Line)
			}
			fmt.Fprintf(&text, "%s: %s: %s\n", where, f.Severity, oneLine(f.Key+" ["+f.Code+"]"))
			if f.Excerpt != "" {
				fmt.Fprintf(&text, "  | %s\n", oneLine(f.Excerpt))
			}
			fmt.Fprintf(&text, "  %s\n\n", oneLine(f.Message))
		}
		for _, line := range report.Passed {
			fmt.Fprintf(&text, "%s: ok: %s\n", report.Path, oneLine(line))
		}
		fmt.Fprintf(&text, "%s: %s", report.Path, Count(report))
		if report.Form != "" {
			fmt.Fprintf(&text, " (read as %s)", report.Form)
		}
		text.WriteString("\n")
	}
	_, err := io.WriteString(out, text.String())
	return err
}

// oneLine replaces control characters with spaces, so that text from a file or a server cannot control the terminal, or end a YAML comment.
func oneLine(text string) string { return strings.TrimSpace(status.Printable(text)) }
