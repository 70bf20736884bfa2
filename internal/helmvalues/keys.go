// Package helmvalues knows every value of Berth's chart and of gitlab-runner's: its type, and when it has no effect.
// The chart's schema and the tables behind its notes are generated from it.
package helmvalues

import (
	_ "embed" // for keys.yaml
	"fmt"
	"sync"

	"sigs.k8s.io/yaml"

	"github.com/berth-ci/berth/internal/config"
)

//go:generate go run ../../tools/schemagen ../../deploy/charts/berth

// CodeDifference is the code of a note on a value that is used, but not as in gitlab-runner's chart.
const CodeDifference = "chart-difference"

//go:embed keys.yaml
var source []byte

// Key describes one value of the chart. Setting it to null, or to an empty list or table in the other's place, counts as leaving it out.
type Key struct {
	// Type is a type of JSON Schema, and Or a second one. With neither, anything is accepted.
	Type string `json:"type"`
	Or   string `json:"or"`
	// Items is the type of a list's items.
	Items   string   `json:"items"`
	Enum    []string `json:"enum"`
	Pattern string   `json:"pattern"`
	Minimum *float64 `json:"minimum"`
	Maximum *float64 `json:"maximum"`
	// Keys are those of a table. One without any is passed on whole.
	Keys map[string]*Key `json:"keys"`
	// Closed makes an unknown key an error, and not a note. Only what gitlab-runner's users cannot have added to is closed.
	Closed bool `json:"closed"`
	// Default is the chart's default. A value that equals it gets no note, since a template cannot tell it from one that nobody set.
	Default any `json:"default"`
	// Notes are tried in order, after those of the tables around the key. A key named "enabled" inherits none.
	Notes []Note `json:"notes"`
}

// Note says why a value has no effect, and what to do instead.
type Note struct {
	Code string `json:"code"`
	// Severity follows from Code, unless it is set.
	Severity config.Severity `json:"severity,omitempty"`
	// When has conditions of which one must hold. With none, the note always applies.
	When    []Condition `json:"when,omitempty"`
	Message string      `json:"message"`
}

// Condition holds if all its parts do. Each names values by their dotted paths.
type Condition struct {
	// Set values are neither missing, empty, false nor 0, and Unset ones are one of those.
	Set     []string `json:"set"`
	Unset   []string `json:"unset"`
	IsFalse []string `json:"isFalse"`
	// Matches and Lacks hold regular expressions, for a string or for the JSON of any other value.
	Matches map[string]string `json:"matches"`
	Lacks   map[string]string `json:"lacks"`
	// InShard holds for the values that a shard sets itself.
	InShard bool `json:"inShard"`
}

type table struct {
	// Shared only holds YAML's anchors.
	Shared        []any           `json:"shared"`
	Unknown       Note            `json:"unknown"`
	VariableNotes []Note          `json:"variableNotes"`
	Keys          map[string]*Key `json:"keys"`
}

var keyTable = sync.OnceValue(func() (t table) {
	if err := yaml.UnmarshalStrict(source, &t); err != nil {
		panic(fmt.Errorf("keys.yaml: %w", err))
	}
	return t
})

// Root returns the top-level table. Callers must not change it.
func Root() *Key { return &Key{Type: "object", Keys: keyTable().Keys} }

// registerVariables has each variable of `register`, with a note if Berth has no use for it.
var registerVariables = sync.OnceValue(func() map[string][]Note {
	variables := map[string][]Note{"TEMPLATE_CONFIG_FILE": {}}
	for _, variable := range config.Variables() {
		variables[variable.Name] = notesOn(variable.Setting)
	}
	inGitLab := keyTable().Keys["runners"].Keys["tags"].Notes
	for _, name := range []string{
		"RUNNER_TAG_LIST", "REGISTER_LOCKED", "REGISTER_RUN_UNTAGGED", "REGISTER_ACCESS_LEVEL",
		"REGISTER_MAXIMUM_TIMEOUT", "REGISTER_PAUSED", "REGISTER_MAINTENANCE_NOTE",
	} {
		variables[name] = inGitLab
	}
	for _, name := range []string{"REGISTER_NON_INTERACTIVE", "REGISTER_LEAVE_RUNNER"} {
		variables[name] = []Note{{Code: config.CodeUnnecessary, Message: "managers never register; remove it"}}
	}
	variables["DOCKER_SERVICES_DEVICES"] = []Note{{Code: config.CodeUnsupported, Message: "write services_devices in runners.config"}}
	// Docker's clients read these by themselves, with any config.
	for _, name := range []string{"DOCKER_HOST", "DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY"} {
		delete(variables, name)
	}
	return variables
})

func notesOn(setting *config.Setting) []Note {
	switch {
	case setting.Reason == "": // it is honoured, or the manager reports on its table
		return []Note{}
	case setting.Support == config.Unnecessary:
		return []Note{{Code: config.CodeUnnecessary, Message: setting.Reason + "; remove it"}}
	case setting.Support == config.Restricting:
		return []Note{{
			Code:     CodeDifference,
			Severity: config.SeverityWarning,
			Message:  setting.Reason + ", so no manager starts while it is on; remove it only if jobs may run without it",
		}}
	default:
		return []Note{{Code: config.CodeUnsupported, Message: setting.Reason + "; remove it if you can do without"}}
	}
}
