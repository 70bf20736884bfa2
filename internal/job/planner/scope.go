package planner

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// scope resolves a job's variables. Of two with one name, the later wins.
type scope struct {
	list    []gitlab.Variable
	index   map[string]int
	tempDir string
	// values keeps what final has returned, so that each variable is expanded and counted once.
	values   map[string]string
	expanded int
	warnings []string
	// overLimit is the first limit that was passed. From then on, texts with references come out empty.
	overLimit *job.Failure
}

func newScope(tempDir string, groups ...[]gitlab.Variable) *scope {
	s := &scope{list: slices.Concat(groups...), index: map[string]int{}, tempDir: tempDir, values: map[string]string{}}
	for position, variable := range s.list {
		s.index[variable.Key] = position
	}
	return s
}

// override adds a variable that wins over all so far.
func (s *scope) override(variable gitlab.Variable) {
	s.index[variable.Key] = len(s.list)
	s.list = append(s.list, variable)
	delete(s.values, variable.Key)
}

// find returns the variable of that name that wins, or the zero value.
func (s *scope) find(key string) gitlab.Variable {
	if position, ok := s.index[key]; ok {
		return s.list[position]
	}
	return gitlab.Variable{}
}

// failure returns the limit that was passed, if any, and else err. After a limit, err may only be the result of an empty text.
func (s *scope) failure(err error) error {
	if s.overLimit != nil {
		return s.overLimit
	}
	return err
}

// countExpansion counts text against maxExpansion, and returns it, or "" once that limit is passed. The failure says where that happened.
func (s *scope) countExpansion(where, text string) string {
	if s.overLimit != nil {
		return ""
	}
	s.expanded += encodedSize(text)
	if s.expanded > maxExpansion {
		s.overLimit = job.Failf(gitlab.ConfigurationError, "the job's variables expand to more than the limit of %s, which is reached in %s",
			formatSize(maxExpansion), where)
		return ""
	}
	return text
}

// substitute is Expand within maxExpansion.
func (s *scope) substitute(where, text string, lookup func(name string) string) string {
	if !strings.Contains(text, "$") {
		return text
	}
	return job.Expand(s.countExpansion(where, text), func(name string) string { return s.countExpansion(where, lookup(name)) })
}

// value expands a variable's own text. What it refers to is not expanded in turn.
func (s *scope) value(variable gitlab.Variable) string {
	if variable.Raw {
		return variable.Value
	}
	return s.substitute(variable.Key, variable.Value, func(name string) string {
		found := s.find(name)
		return job.Variable{Key: name, Value: found.Value, File: found.File}.Exported(s.tempDir)
	})
}

// final returns the value of the variable that wins.
func (s *scope) final(key string) string {
	value, known := s.values[key]
	if _, set := s.index[key]; set && !known {
		value = s.value(s.find(key))
		s.values[key] = value
	}
	return value
}

// exported returns what a script would see in the variable.
func (s *scope) exported(key string) string {
	return job.Variable{Key: key, Value: s.final(key), File: s.find(key).File}.Exported(s.tempDir)
}

// get returns the value of a variable that configures the runner, such as GIT_STRATEGY.
func (s *scope) get(key string) string {
	value := s.exported(key)
	if !job.FitsEnvironment(key, value) {
		s.overLimit = cmp.Or(s.overLimit, tooLarge("the variable "+key, job.MaxVariableSize))
		return ""
	}
	return value
}

// expand fills in text such as an image name or a cache key.
func (s *scope) expand(text string) string {
	return s.substitute("an image, service, cache, secret or release", text, s.exported)
}

func (s *scope) warnIfOversized(key, value string) {
	if !job.FitsEnvironment(key, value) {
		s.warnf("The variable %s is %d bytes with its name, and Linux starts no program with a variable of %d or more. Make it a file variable",
			key, len(key)+1+len(value), job.MaxVariableSize)
	}
}

// resolve returns the variables that win, and the values to mask, which include those of overridden variables.
func (s *scope) resolve() (variables []job.Variable, masks []string) {
	for position, variable := range s.list {
		if s.index[variable.Key] != position {
			if variable.Masked {
				masks = append(masks, s.value(variable))
			}
			continue
		}
		value := s.final(variable.Key)
		if variable.Masked {
			masks = append(masks, value)
		}
		if !job.ValidName(variable.Key) {
			s.warnf("The variable %q is not set: a shell does not allow that name", variable.Key)
			continue
		}
		if !variable.File {
			s.warnIfOversized(variable.Key, value)
		}
		variables = append(variables, job.Variable{Key: variable.Key, Value: value, File: variable.File, Public: variable.Public})
	}
	return variables, masks
}

// These keep the first lines of the log short enough for one append.
const (
	maxWarnings        = 50
	maxWarningArgument = 256
)

// warnf adds a warning for the start of the job's log, unless it has that one or too many already.
func (s *scope) warnf(format string, args ...any) {
	warning := job.SprintfShort(maxWarningArgument, format, args...)
	if !slices.Contains(s.warnings, warning) && len(s.warnings) < maxWarnings {
		s.warnings = append(s.warnings, warning)
	}
}

// parseSetting parses a variable that configures the runner. For a malformed one it warns, and returns the fallback.
func parseSetting[T any](s *scope, key string, fallback T, expected string, parse func(string) (T, error)) T {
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
	return parseSetting(s, key, fallback, "true or false", strconv.ParseBool)
}

func (s *scope) number(key string, fallback int) int {
	return parseSetting(s, key, fallback, "a whole number", strconv.Atoi)
}

// attempts returns how often a stage is tried, which is from 1 to 10 times.
func (s *scope) attempts(key string) int { return min(max(s.number(key, 1), 1), 10) }

func (s *scope) duration(key string, fallback time.Duration) time.Duration {
	return parseSetting(s, key, fallback, "a duration such as 90s or 1h30m", func(text string) (time.Duration, error) {
		duration, err := time.ParseDuration(text)
		if duration < 0 {
			err = strconv.ErrRange
		}
		return duration, err
	})
}

// flags splits a variable into command-line flags. "none" means no flags.
func (s *scope) flags(key string, fallback ...string) []string {
	flags := strings.Fields(s.get(key))
	switch {
	case len(flags) == 0:
		return fallback
	case len(flags) == 1 && flags[0] == "none":
		return nil
	default:
		return flags
	}
}
