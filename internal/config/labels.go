package config

import (
	"maps"
	"regexp"
)

// These are GitLab's rules for a runner's labels.
const (
	maxLabels           = 32
	maxLabelValueLength = 256
)

var (
	runnerLabelKey   = regexp.MustCompile(`^\w[\w.-]{2,64}$`)
	runnerLabelValue = regexp.MustCompile(`^[\w.-]+$`)
)

// checkLabels reports the labels that GitLab would not take, and drops them.
func (l *loader) checkLabels(labels *map[string]string) {
	for _, at := range l.entries(labels) {
		key := at.node.name
		value, decoded := (*labels)[key]
		var problem string
		switch {
		case !decoded || l.hasPlaceholder(key) || l.hasPlaceholder(value):
			continue
		case !runnerLabelKey.MatchString(key):
			problem = "a label's name must be 3 to 65 letters, digits, dots, dashes and underscores, and begin with no dot or dash"
		case len(value) > maxLabelValueLength || !runnerLabelValue.MatchString(value):
			problem = "a label's value must be 1 to 256 letters, digits, dots, dashes and underscores"
		default:
			continue
		}
		l.report(at, l.labelSeverity(), CodeInvalidValue, "is not sent to GitLab: %s", problem)
		delete(*labels, key)
	}
}

// mergeLabels checks an entry's labels, and adds the file's own where the entry has none of that name.
func (l *loader) mergeLabels(r *Runner, global map[string]string) {
	l.checkLabels(&r.Labels)
	if len(global) > 0 {
		merged := maps.Clone(global)
		maps.Copy(merged, r.Labels)
		r.Labels = merged
	}
	if len(r.Labels) > maxLabels {
		l.report(l.locations[&r.Labels], l.labelSeverity(), CodeInvalidValue,
			"none is sent to GitLab: with those at the top of the file there are %d, and the limit is %d", len(r.Labels), maxLabels)
		r.Labels = nil
	}
}

// labelSeverity makes a bad label an error, as gitlab-runner does, except for `run`: no job depends on a label.
func (l *loader) labelSeverity() Severity {
	if l.options.Purpose == ForRun {
		return SeverityWarning
	}
	return SeverityError
}
