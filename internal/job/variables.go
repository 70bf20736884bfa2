package job

import (
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
)

// Variable is a variable with its final value.
type Variable struct {
	Key   string
	Value string
	// File means that Value is written to a file in the plan's TempDir, and the variable holds its path.
	File   bool `json:",omitempty"`
	Public bool `json:",omitempty"`
}

// Exported returns the value that scripts see.
func (v Variable) Exported(tempDir string) string {
	if v.File {
		return path.Join(tempDir, v.Key)
	}
	return v.Value
}

// Expand replaces $NAME and ${NAME} as GitLab's runners do: once, with nothing for an unknown name, and "$" for "$$".
func Expand(text string, lookup func(name string) string) string {
	return os.Expand(text, func(name string) string {
		if name == "$" {
			return "$"
		}
		return lookup(name)
	})
}

// ExpandPath fills in a path's variables. They can neither climb out of the folder that the config wrote before them,
// nor vanish and so leave the whole of it, where the other jobs' folders are.
func (p *Plan) ExpandPath(key, written string, variable func(name string) string) (string, error) {
	parts := strings.Split(written, "/")
	for i, part := range parts {
		filled := Expand(part, variable)
		switch {
		case filled == part:
		case p.Record.Mask(filled) != filled:
			return "", fmt.Errorf("%s in %s holds a masked value, which all who can see the container could read", part, key)
		case slices.Contains(strings.Split(filled, "/"), ".."):
			return "", fmt.Errorf("%s in %s comes to %.100q, and may not climb with \"..\"", part, key, filled)
		case path.Join("/", filled) == "/":
			return "", fmt.Errorf("%s in %s names no folder; only the job's public variables are filled in", part, key)
		}
		parts[i] = filled
	}
	return strings.Join(parts, "/"), nil
}

// maxExpansion bounds what references add to a job, since a small payload can refer to a large value many times.
const maxExpansion = 64 << 20

// scope resolves a job's variables. Of two with one name, the later wins.
type scope struct {
	list     []gitlab.Variable
	index    map[string]int
	tempDir  string
	expanded int
	warnings []string
}

func newScope(tempDir string, groups ...[]gitlab.Variable) *scope {
	s := &scope{list: slices.Concat(groups...), index: map[string]int{}, tempDir: tempDir}
	for position, variable := range s.list {
		s.index[variable.Key] = position
	}
	return s
}

func (s *scope) find(key string) gitlab.Variable {
	if position, ok := s.index[key]; ok {
		return s.list[position]
	}
	return gitlab.Variable{}
}

func (s *scope) counted(value string) string {
	if s.expanded += len(value); s.expanded > maxExpansion {
		return ""
	}
	return value
}

// value expands a variable's own text. What it refers to is not expanded in turn.
func (s *scope) value(variable gitlab.Variable) string {
	if variable.Raw {
		return variable.Value
	}
	return Expand(variable.Value, func(name string) string {
		found := s.find(name)
		return s.counted(Variable{Key: name, Value: found.Value, File: found.File}.Exported(s.tempDir))
	})
}

// get returns what a script would see in the variable.
func (s *scope) get(key string) string {
	found := s.find(key)
	return Variable{Key: key, Value: s.value(found), File: found.File}.Exported(s.tempDir)
}

// expand fills in text such as an image name or a cache key.
func (s *scope) expand(text string) string {
	return Expand(text, func(name string) string { return s.counted(s.get(name)) })
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// ValidName reports whether a shell can export a variable of that name.
func ValidName(key string) bool { return variableName.MatchString(key) }

// MaxVariableSize is Linux's MAX_ARG_STRLEN. It bounds "KEY=value" and the zero byte after it.
const MaxVariableSize = 128 << 10

// FitsEnvironment reports whether a program can be started with the variable in its environment.
func FitsEnvironment(key, value string) bool { return len(key)+1+len(value)+1 <= MaxVariableSize }

func (s *scope) warnIfOversized(key, value string) {
	if !FitsEnvironment(key, value) {
		s.warnf("The variable %s is %d bytes with its name, and Linux starts no program with a variable of %d or more. Make it a file variable",
			key, len(key)+1+len(value), MaxVariableSize)
	}
}

// resolve returns the variables that win, and the values to mask, which include those of the losers.
func (s *scope) resolve() (variables []Variable, masks []string) {
	for position, variable := range s.list {
		value := s.value(variable)
		if variable.Masked {
			masks = append(masks, value)
		}
		switch {
		case s.index[variable.Key] != position:
		case !ValidName(variable.Key):
			s.warnf("The variable %q is not set: a shell does not allow that name", variable.Key)
		default:
			if !variable.File {
				s.warnIfOversized(variable.Key, value)
			}
			variables = append(variables, Variable{Key: variable.Key, Value: value, File: variable.File, Public: variable.Public})
		}
	}
	return variables, masks
}

// maxWarnings keeps the first lines of the log short enough for one append.
const maxWarnings = 50

func (s *scope) warnf(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(s.warnings, warning) && len(s.warnings) < maxWarnings {
		s.warnings = append(s.warnings, warning)
	}
}

// setting parses a variable that steers the runner. A malformed one earns a warning and the fallback.
func setting[T any](s *scope, key string, fallback T, expected string, parse func(string) (T, error)) T {
	text := strings.TrimSpace(s.get(key))
	if text == "" {
		return fallback
	}
	value, err := parse(text)
	if err != nil {
		s.warnf("Ignoring %s=%q: expected %s", key, text, expected)
		return fallback
	}
	return value
}

func (s *scope) boolean(key string, fallback bool) bool {
	return setting(s, key, fallback, "true or false", strconv.ParseBool)
}

func (s *scope) number(key string, fallback int) int {
	return setting(s, key, fallback, "a whole number", strconv.Atoi)
}

func (s *scope) duration(key string, fallback time.Duration) time.Duration {
	return setting(s, key, fallback, "a duration such as 90s or 1h30m", func(text string) (time.Duration, error) {
		duration, err := time.ParseDuration(text)
		if duration < 0 {
			err = strconv.ErrRange
		}
		return duration, err
	})
}

// flags splits a variable into command-line flags. "none" means no flags.
func (s *scope) flags(key string, fallback ...string) []string {
	switch flags := strings.Fields(s.get(key)); {
	case len(flags) == 0:
		return fallback
	case len(flags) == 1 && flags[0] == "none":
		return nil
	default:
		return flags
	}
}

// public returns runner-made variables from keys and values in turn. Their values are final.
func public(pairs ...string) []gitlab.Variable {
	var variables []gitlab.Variable
	for pair := range slices.Chunk(pairs, 2) {
		variables = append(variables, gitlab.Variable{Key: pair[0], Value: pair[1], Public: true, Raw: true})
	}
	return variables
}

// assignments reads the config's "KEY=value" entries.
func assignments(entries []string) []gitlab.Variable {
	var variables []gitlab.Variable
	for _, entry := range entries {
		key, value, _ := strings.Cut(entry, "=")
		variables = append(variables, gitlab.Variable{Key: key, Value: value, Public: true})
	}
	return variables
}
