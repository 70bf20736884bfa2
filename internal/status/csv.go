package status

import (
	"encoding/csv"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// byteOrderMark makes Excel read the file as UTF-8.
const byteOrderMark = "\uFEFF"

// csvHeader names the columns. Scripts read them, so a new one goes last.
var csvHeader = []string{
	"project", "gitlab", "jobs", "measured_jobs", "job_minutes",
	"cpu_requested_core_minutes", "cpu_used_core_minutes", "cpu_unused_core_minutes",
	"memory_requested_gib_minutes", "memory_used_gib_minutes", "memory_unused_gib_minutes",
	"since", "complete_since", "until",
}

// WriteCSV writes the usage up to that time, with a row for each project.
func WriteCSV(out io.Writer, usage Usage, until time.Time) error {
	if _, err := io.WriteString(out, byteOrderMark); err != nil {
		return err
	}
	var period []string
	for _, at := range []time.Time{usage.Since, usage.CompleteSince, until} {
		period = append(period, at.UTC().Format(time.RFC3339))
	}
	rows := [][]string{csvHeader}
	for _, project := range usage.Projects {
		row := []string{
			spreadsheetText(project.Project),
			spreadsheetText(project.GitLab),
			strconv.Itoa(project.Jobs),
			strconv.Itoa(project.MeasuredJobs),
			csvNumber(project.JobSeconds / minuteSeconds),
		}
		rows = append(rows, slices.Concat(row, project.CPU.csvColumns(minuteSeconds), project.Memory.csvColumns(gibMinuteByteSeconds), period))
	}
	return csv.NewWriter(out).WriteAll(rows)
}

// csvColumns returns requested, used and unused in that unit. They are empty if no job was measured.
func (r *ResourceTotal) csvColumns(unit float64) []string {
	if r.Used == 0 {
		return []string{"", "", ""}
	}
	return []string{csvNumber(r.Requested / unit), csvNumber(r.Used / unit), csvNumber(r.Unused / unit)}
}

func csvNumber(number float64) string { return strconv.FormatFloat(number, 'f', 4, 64) }

// formulaStart matches where a spreadsheet would begin a formula. In some locales a semicolon begins a new cell.
var formulaStart = regexp.MustCompile(`(^|;)([ "]*[-=+@－＝＋＠])`)

// spreadsheetText puts an apostrophe before what a spreadsheet would take for a formula, or for a number or date such as 3/4.
func spreadsheetText(text string) string {
	text = formulaStart.ReplaceAllString(Printable(text), "$1'$2")
	if text != "" && text[0] != '\'' && !strings.ContainsFunc(text, unicode.IsLetter) {
		return "'" + text
	}
	return text
}
