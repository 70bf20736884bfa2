package config

import (
	"regexp"
	"strings"
)

// ellipsis replaces a value that is not shown.
const ellipsis = "…"

var (
	// showable matches the keys whose text may be printed. Any other may hold a secret, as may a comment:
	// that is why an excerpt is written from the parsed value, and never copied from the file.
	showable = regexp.MustCompile(`(?i)(\.(node_selector|node_tolerations|feature_flags)\..*|(^|\.)(executor|shell|type|namespace|log_\w+|` +
		`listen_address|tags|cpus|memory|concurrent|limit|privileged|service_account|(helper_|agent_)?image|allowed_\w+|tls-\w+-file|` +
		`\w+_(request|limit|allowed|policy|class_name|timeout|interval|flavor|age|dir)))$`)
	// secretName matches the keys that are known to hold a secret.
	secretName     = regexp.MustCompile(`(?i)(token|password|(secret|access|private|account)_?key|dsn)$`)
	secretVariable = regexp.MustCompile(`(?i)token|secret|passw|pwd|key|credential|auth`)
)

// LooksSecret reports whether the name of a variable, an option or a header suggests that its value is a secret.
func LooksSecret(name string) bool { return secretVariable.MatchString(name) }

// excerpt returns a key and its value as TOML, with any text that could be a secret left out.
func excerpt(at location) string {
	n := at.node
	switch {
	case n.header != "":
		return n.header
	case n.line == 0:
		return ""
	}
	value := []rune(showValue(n, showable.MatchString(at.key), secretName.MatchString(at.key)))
	if longest := 100; len(value) > longest {
		value = append(value[:longest], []rune(ellipsis)...)
	}
	if n.name == "" {
		return string(value)
	}
	return quoteKey(n.name) + " = " + string(value)
}

func showValue(n *node, showText, secret bool) string {
	switch {
	case n.kind == kindTable:
		return "{" + ellipsis + "}"
	case n.kind == kindList:
		items := make([]string, len(n.children))
		for i, item := range n.children {
			items[i] = showValue(item, showText, secret)
		}
		return "[" + strings.Join(items, ", ") + "]"
	case n.kind != kindString && n.kind != kindBool && secret:
		return ellipsis
	case n.kind != kindString, n.text == "", showText && !secret:
		return renderValue(n)
	}
	if name, _, found := strings.Cut(n.text, "="); found && flagName.MatchString(name) {
		return quote(name + "=" + ellipsis)
	}
	return quote(ellipsis)
}

// secrets returns the values below n that are known to be secret.
func (n *node) secrets() []string {
	var found []string
	if n.kind == kindString && secretName.MatchString(n.name) && !strings.HasPrefix(n.text, "$") {
		found = append(found, n.text)
	}
	if name, value, ok := strings.Cut(n.text, "="); ok && n.name == "" && LooksSecret(name) && !strings.HasPrefix(value, "$") {
		found = append(found, value)
	}
	for _, child := range n.children {
		found = append(found, child.secrets()...)
	}
	return found
}
