package config

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// Purpose is what a file is read for.
type Purpose int

const (
	// ForRun demands all that running jobs takes.
	ForRun Purpose = iota
	// ForCheck may be far from the manager, so what would come from its environment is only a warning.
	// A file that looks like a registration template is read as one.
	ForCheck
	// ForTemplate leaves url, token, executor, agent_image and the cache's bucket and keys to `register`.
	ForTemplate
	// ForDrill leaves out the same, but takes the rest of the file as it stands.
	ForDrill
)

// ExamineOptions holds the options of Examine.
type ExamineOptions struct {
	Purpose Purpose
	// Executor is assumed for a template that names none. Empty goes by the template's tables.
	Executor string
	// Line maps the lines of TOML that is embedded in another file. It may be nil.
	Line func(int) int
	// Placeholder marks text that a template engine will replace. A value that contains it is left zero, and passes every check.
	Placeholder string
	// LookupEnv stands for the manager's environment. It is this process's if nil.
	LookupEnv func(name string) (value string, set bool)
	// KeepsGlobal lists the top-level keys of a template that take effect all the same.
	KeepsGlobal []string
	// Variables are those of `register`, to lay over the only entry. If nil, ApplyVariablesVariable says whether the environment's are.
	Variables map[string]string
}

// Review is a parsed file and its findings. Further checks can add to them.
type Review struct {
	// Config has its defaults, and zero for each value of the wrong type. It is nil if the file is not TOML.
	Config *Config
	// Template says that the file was read as a registration template.
	Template bool
	// mu guards what the loader has found, so that checks can run side by side.
	mu      sync.Mutex
	loader  *loader
	secrets []string
}

// Examine reads a file's contents, and collects every problem rather than fail.
func Examine(path string, data []byte, options ExamineOptions) *Review {
	if options.Line == nil {
		options.Line = func(line int) int { return line }
	}
	doc, err := parseDocument(path, data)
	if invalid, ok := errors.AsType[*InvalidError](err); ok {
		for i := range invalid.Findings {
			invalid.Findings[i].Line = options.Line(invalid.Findings[i].Line)
		}
		return &Review{loader: &loader{findings: invalid.Findings}}
	}
	doc.root.moveLines(options.Line)
	l, config := decode(doc.root, options)
	review := &Review{
		Config:   config,
		loader:   l,
		secrets:  doc.root.secrets(),
		Template: options.Purpose == ForTemplate || options.Purpose == ForCheck && looksLikeTemplate(doc.root),
	}
	want := complete
	if review.Template {
		l.checkTemplate(doc.root)
	}
	if review.Template || options.Purpose == ForDrill {
		want = partial
		for i := range config.Runners {
			if r := &config.Runners[i]; r.Executor == "" && l.locations[r].set {
				r.Executor = cmp.Or(options.Executor, guessExecutor(l.locations[r].node))
			}
		}
	}
	l.checkConfig(config, filepath.Dir(path), want)
	if options.Purpose == ForRun && !slices.ContainsFunc(config.Runners, func(r Runner) bool { return r.CanRun() }) {
		l.requireOwnExecutor()
	}
	config.AgentImage = cmp.Or(config.AgentImage, l.getenv(AgentImageVariable))
	config.fillDefaults()
	for _, r := range config.Runners {
		review.secrets = append(review.secrets, r.Token)
	}
	return review
}

func (n *node) moveLines(to func(int) int) {
	if n.line > 0 {
		n.line = to(n.line)
	}
	for _, child := range n.children {
		child.moveLines(to)
	}
}

// looksLikeTemplate reports whether a file has one entry and no token. With concurrent and a url, it is a config that lost its token.
func looksLikeTemplate(root *node) bool {
	runners := root.child("runners")
	if runners == nil || !runners.isTableList() || len(runners.children) != 1 {
		return false
	}
	entry := runners.children[0]
	return entry.child("token") == nil && (root.child("concurrent") == nil || entry.child("url") == nil)
}

// checkTemplate reports what registration would refuse or drop.
func (l *loader) checkTemplate(root *node) {
	runners := cmp.Or(root.child("runners"), &node{kind: kindList, file: root.file})
	if runners.kind == kindList && len(runners.children) != 1 {
		l.report(location{key: "runners", node: runners}, SeverityError, CodeInvalidValue,
			"a template must have one [[runners]] entry, not %d, or registration fails", len(runners.children))
	}
	for _, child := range root.children {
		if key := Catalog().key(child.name); child != runners && key != nil && !child.isZero() && !slices.Contains(l.options.KeepsGlobal, key.Name) {
			l.report(location{key: key.Path, node: child}, SeverityWarning, CodeNoEffect,
				"has no effect: only the [[runners]] entry of a template is used; set it in the config that the entry is added to, or in the chart's own values")
		}
	}
}

// Findings returns all findings in the order of their lines.
func (r *Review) Findings() Findings {
	findings := slices.Clone(r.loader.findings)
	redact := r.Redactor()
	for i := range findings {
		f := &findings[i]
		f.Key = redact.Replace(f.Key)
		f.Message = redact.Replace(f.Message)
		f.Excerpt = redact.Replace(f.Excerpt)
	}
	findings.sort()
	return findings
}

// Redactor returns a replacer that masks the file's tokens, keys and passwords in any text.
func (r *Review) Redactor() *strings.Replacer {
	const shortest = 8 // anything shorter may be part of a word
	var pairs []string
	// The longest goes first, since one secret may start with another.
	for _, secret := range slices.SortedFunc(slices.Values(r.secrets), func(a, b string) int { return len(b) - len(a) }) {
		if len(secret) >= shortest && !r.loader.hasPlaceholder(secret) {
			pairs = append(pairs, secret, "[MASKED]")
		}
	}
	return strings.NewReplacer(pairs...)
}

// Result returns the config and the lesser findings, or else those and an *InvalidError that holds the errors.
func (r *Review) Result() (*Config, Findings, error) {
	lesser, err := r.Findings().split()
	if err != nil {
		return nil, lesser, err
	}
	return r.Config, lesser, nil
}

// Add reports on a field of Config, given by pointer. It does not if the value could not be read, which has been reported.
func (r *Review) Add(field any, severity Severity, code, format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if at, ok := r.loader.locations[field]; ok {
		r.loader.report(at, severity, code, format, args...)
	}
}

// AddAt is Add for a dotted key of an entry, such as "runners.kubernetes.image". A key that is not set is placed at its table.
func (r *Review) AddAt(entry *Runner, key string, severity Severity, code, message string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	at := r.loader.locations[entry]
	key = strings.TrimPrefix(key, "runners.")
	if key != "" && key != "runners" {
		at.key = "runners." + key
		for name := range strings.SplitSeq(key, ".") {
			if at.node.isTableList() {
				at.node = at.node.children[0]
			}
			inner := at.node.child(name)
			if inner == nil {
				break
			}
			at.node = inner
		}
	}
	r.loader.report(at, severity, code, "%s", message)
}

// IsSet reports whether the file gives a field of Config a value, even one that could not be read.
func (r *Review) IsSet(field any) bool { return r.loader.isSet(field) }

// IsValid reports whether a field, given by pointer, and all that is in it have no error so far.
func (r *Review) IsValid(field any) bool {
	return !r.fieldContains(field, func(n *node) bool { return r.loader.worstSeverity[n] == SeverityError })
}

// IsUsable reports whether a field is valid, and holds no placeholder.
func (r *Review) IsUsable(field any) bool {
	return r.IsValid(field) && !r.fieldContains(field, func(n *node) bool { return r.loader.hasPlaceholder(n.text) || r.loader.hasPlaceholder(n.name) })
}

// HasFinding reports whether there is a warning or an error about a field, or about anything in it.
func (r *Review) HasFinding(field any) bool {
	return r.fieldContains(field, func(n *node) bool { return r.loader.worstSeverity[n] != "" })
}

// fieldContains reports whether any value in a field matches. A field that could not be read counts as a match.
func (r *Review) fieldContains(field any, match func(*node) bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	at, located := r.loader.locations[field]
	return !located || at.set && at.node.contains(match)
}

func (n *node) contains(match func(*node) bool) bool {
	return match(n) || slices.ContainsFunc(n.children, func(child *node) bool { return child.contains(match) })
}
