package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Severity says whether a finding stops a file from being used.
type Severity string

// The severities.
const (
	SeverityError   Severity = "error"
	SeverityWarning Severity = "warning"
	// SeverityInfo is for what does no harm, and fails no check.
	SeverityInfo Severity = "info"
)

// The codes of findings. Scripts match on them, so they never change.
const (
	CodeSyntax              = "syntax"               // not TOML
	CodeWrongType           = "wrong-type"           // such as a number where a string belongs
	CodeInvalidValue        = "invalid-value"        // the right type, but unusable
	CodeMissing             = "missing"              // a required key or variable is not set
	CodeDuplicate           = "duplicate"            // given twice
	CodeUnknownKey          = "unknown-key"          // nothing reads it, here or in gitlab-runner
	CodeNoEffect            = "no-effect"            // read, but other settings leave it without effect
	CodeUnnecessary         = "unnecessary"          // gitlab-runner's, and Berth has no use for it
	CodeUnsupported         = "unsupported"          // gitlab-runner's, and Berth lacks it; an error if jobs must not run without it
	CodeUnsupportedExecutor = "unsupported-executor" // the entry takes no jobs
	CodeTokenExpires        = "token-expires"        // and nothing will renew it
)

// Finding is one problem in a file. Its message never holds a value that could be a secret.
type Finding struct {
	File string `json:"file"`
	// Line starts at 1. It is 0 for what has no place in the file.
	Line int `json:"line"`
	// Key is a dotted path without indexes, such as "runners.kubernetes.image".
	Key      string   `json:"key"`
	Severity Severity `json:"severity"`
	Code     string   `json:"code"`
	Message  string   `json:"message"`
	// Excerpt shows how the key is written, without any value that could be a secret.
	Excerpt string `json:"-"`
}

// String returns "file:line: key: message", less the parts that are not known.
func (f Finding) String() string {
	where := f.File
	if f.Line > 0 {
		where = fmt.Sprintf("%s:%d", f.File, f.Line)
	}
	return strings.Join(slices.DeleteFunc([]string{where, f.Key, f.Message}, isEmpty), ": ")
}

func isEmpty(text string) bool { return text == "" }

// Findings are in the order of their lines.
type Findings []Finding

// InvalidError is a file that cannot be used.
type InvalidError struct {
	// Findings all have SeverityError.
	Findings Findings
}

// Error gives each finding a line.
func (e *InvalidError) Error() string {
	lines := make([]string, len(e.Findings))
	for i, finding := range e.Findings {
		lines[i] = finding.String()
	}
	return strings.Join(lines, "\n")
}

func (f Findings) sort() {
	slices.SortStableFunc(f, func(a, b Finding) int { return cmp.Compare(a.Line, b.Line) })
}

// split returns the lesser findings, and an *InvalidError if there are errors.
func (f Findings) split() (warnings Findings, err error) {
	f.sort()
	var failures Findings
	for _, finding := range f {
		if finding.Severity == SeverityError {
			failures = append(failures, finding)
		} else {
			warnings = append(warnings, finding)
		}
	}
	if len(failures) > 0 {
		return warnings, &InvalidError{Findings: failures}
	}
	return warnings, nil
}

// fileError reports the one problem that stops a file from being read any further.
func fileError(file string, line int, key, code, message string) error {
	return &InvalidError{Findings{{File: file, Line: line, Key: key, Severity: SeverityError, Code: code, Message: message}}}
}
