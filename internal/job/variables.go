package job

import (
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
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
	// os.Expand searches the rest of the text for the end of each "${", which takes quadratic time where there is none.
	if end := strings.LastIndexByte(text, '}') + 1; strings.Contains(text[end:], "${") {
		text = text[:end] + closeBraces.Replace(text[end:])
	}
	return os.Expand(text, func(name string) string {
		if name == "$" {
			return "$"
		}
		return lookup(name)
	})
}

// closeBraces turns "${" into "${}". Both expand to nothing.
var closeBraces = strings.NewReplacer("$$", "$$", "${", "${}")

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

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// ValidName reports whether a shell can export a variable of that name.
func ValidName(key string) bool { return variableName.MatchString(key) }

// MaxVariableSize is Linux's MAX_ARG_STRLEN. It bounds "KEY=value" and the zero byte after it.
const MaxVariableSize = 128 << 10

// FitsEnvironment reports whether a program can be started with the variable in its environment.
func FitsEnvironment(key, value string) bool { return len(key)+1+len(value)+1 <= MaxVariableSize }

// CanBeInEnvironment is FitsEnvironment for a value that may hold a zero byte, which no variable can.
func CanBeInEnvironment(key, value string) bool {
	return FitsEnvironment(key, value) && !strings.Contains(value, "\x00")
}
