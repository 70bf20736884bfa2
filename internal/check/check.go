// Package check finds what is wrong with a config, and shows what it would do.
package check

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/berth-ci/berth/internal/config"
)

// The codes of the findings that this package adds to those of package config. They never change either.
const (
	CodeUnreadable         = "unreadable"
	CodeNoRequests         = "no-requests"
	CodeNoLimits           = "no-limits"
	CodeRequestAboveLimit  = "request-above-limit"
	CodeLowCeiling         = "ceiling-below-default"
	CodeNoSharedCache      = "no-shared-cache"
	CodeShortPollTimeout   = "short-poll-timeout"
	CodeSystemPriority     = "system-priority-class"
	CodeOpenOverride       = "open-override"
	CodeInvalidPod         = "invalid-pod"
	CodeNotChecked         = "not-checked"
	CodeGitLab             = "gitlab"
	CodeBucket             = "bucket"
	CodeCluster            = "cluster"
	CodeDocker             = "docker"
	CodeSSH                = "ssh"
	CodeUncheckedHostKey   = "unchecked-host-key"
	CodeProvider           = "provider"
	CodeMachineStore       = "machine-store"
	CodePolicyNeverApplies = "policy-never-applies"
	CodeNeverScalesDown    = "never-scales-down"
	CodeTightLimit         = "tight-limit"
	CodeMixedCells         = "mixed-cells"
	CodeLargeIdleCount     = "large-idle-count"
	CodeTokenRotates       = "token-rotates"
)

// Config is config.Parse with the further findings of this package. It is how `run` reads its file.
func Config(path string, data []byte) (*config.Config, config.Findings, error) {
	return examineFile(path, data, config.ForRun).Result()
}

// examineFile is examine for a config that is a file of its own.
func examineFile(path string, data []byte, purpose config.Purpose) *config.Review {
	review := examine(path, data, config.ExamineOptions{Purpose: purpose})
	if !review.Template {
		adviseOnTokens(review, path, data)
	}
	return review
}

func examine(path string, data []byte, options config.ExamineOptions) *config.Review {
	review := config.Examine(path, data, options)
	for _, e := range entriesOf(review) {
		e.advise()
	}
	return review
}

// Report is what was found in one file.
type Report struct {
	Path string
	// Form says how the file was read, if not as a whole config.
	Form string
	// Passed has a line for each live check that succeeded.
	Passed []string
	// reviews has one element, except for YAML, which may hold any number of configs.
	reviews []*config.Review
	// manifests holds the object that a review's config was made from, if any.
	manifests map[*config.Review]*manifest
	// knowsConcurrent is true if Helm values give their templates a concurrent.
	knowsConcurrent bool
	// fileFindings are the findings that belong to no config.
	fileFindings config.Findings
}

// ReadFile checks the file at path. One that cannot be read is a finding too.
func ReadFile(path string) *Report {
	data, err := config.ReadFile(path)
	if err == nil {
		return File(path, data)
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	report := &Report{Path: path}
	report.fail(0, CodeUnreadable, "cannot be read: "+err.Error())
	return report
}

// File checks a config.toml, a registration template, Helm values or Runner manifests, and calls nothing.
func File(path string, data []byte) *Report {
	if report := yamlFile(path, data); report != nil {
		return report
	}
	report := &Report{Path: path}
	review := examineFile(path, data, config.ForCheck)
	report.reviews = append(report.reviews, review)
	if review.Template {
		report.Form = "a registration template, since it has no token"
	}
	return report
}

// yamlFile checks Helm values or manifests. It returns nil for a file that is not meant as YAML.
func yamlFile(path string, data []byte) *Report {
	extension := strings.ToLower(filepath.Ext(path))
	if len(data) > config.MaxSize || extension == ".toml" {
		return nil
	}
	documents, err := parseYAML(data)
	if extension != ".yaml" && extension != ".yml" && (err != nil || !isValues(documents)) {
		return nil
	}
	report := &Report{Path: path, manifests: map[*config.Review]*manifest{}}
	report.readYAML(data, documents, err)
	report.applyConcurrent(documents)
	for _, review := range report.reviews {
		adviseOnTokens(review, path, nil)
	}
	return report
}

func (r *Report) fail(line int, code, message string) {
	r.fileFindings = append(r.fileFindings, config.Finding{File: r.Path, Line: line, Severity: config.SeverityError, Code: code, Message: message})
}

// Findings returns all that was found so far.
func (r *Report) Findings() config.Findings {
	findings := append(config.Findings{}, r.fileFindings...)
	for _, review := range r.reviews {
		for _, f := range review.Findings() {
			f.Key = withoutPlaceholders(f.Key)
			f.Message = withoutPlaceholders(f.Message)
			f.Excerpt = withoutPlaceholders(f.Excerpt)
			if manifest := r.manifests[review]; manifest != nil {
				f.Key = manifest.fieldOf(f.Key)
				f.Excerpt = "" // the excerpt is TOML
			}
			findings = append(findings, f)
		}
	}
	return findings
}

// entries returns an entry for each cell of every config in the file.
func (r *Report) entries() (entries []entry) {
	for _, review := range r.reviews {
		entries = append(entries, entriesOf(review)...)
	}
	return entries
}

func entriesOf(review *config.Review) (entries []entry) {
	if review.Config == nil {
		return nil
	}
	for i := range review.Config.Runners {
		for _, cell := range review.Config.Runners[i].ResolvedCells() {
			entries = append(entries, entry{review, cell, &review.Config.Runners[i]})
		}
	}
	return entries
}

// entry is a [[runners]] entry as it applies in one cell, with the Review that takes its findings.
type entry struct {
	*config.Review
	// parent is the entry as it is written. It is the same as runner, unless the entry has cells.
	runner, parent *config.Runner
}

func (e entry) isFirst() bool { return e.runner == e.parent.ResolvedCells()[0] }

// withCellPrefix names the cell in a message, since several cells may report at the same line.
func (e entry) withCellPrefix(message string) string {
	if e.runner.Cell.Name == "" {
		return message
	}
	return "cell " + e.runner.Cell.Name + ": " + message
}

func (e entry) warn(field any, code, format string, args ...any) {
	e.Add(field, config.SeverityWarning, code, format, args...)
}
