package job

import (
	"cmp"
	"regexp"
)

// notFound matches runc's message for a missing program, and then crun's. Either may come quoted, as a field of a log's line.
var notFound = regexp.MustCompile(`"([^"\\]+)\\*": executable file not found|` + "executable file `([^`]+)` not found")

// MissingProgram returns the program that a container runtime's message says it could not find, or "". Runtimes give no code, only text.
func MissingProgram(message string) string {
	if match := notFound.FindStringSubmatch(message); match != nil {
		return cmp.Or(match[1], match[2])
	}
	return ""
}
