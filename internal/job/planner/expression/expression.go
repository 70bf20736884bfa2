// Package expression fills a job's inputs into the ${{ }} expressions of a text. The language is the one that GitLab's docs call Moa.
package expression

import (
	"fmt"
	"strings"

	"github.com/berth-ci/berth/internal/gitlab"
)

// The limits. A short expression can ask for a long input many times over, and all of a manager's jobs share its memory.
const (
	// maxLength is the size of the longest expression, and maxDepth how far its brackets and operators may nest.
	maxLength = 16 << 10
	maxDepth  = 100
	// maxWork bounds all of a job's expressions, together with the text that they join, compare and produce.
	maxWork = 4 << 20
)

const (
	opening = "${{"
	closing = "}}"
)

// Evaluator evaluates the expressions of one job.
type Evaluator struct {
	// job is the only name that an expression can begin with.
	job object
	// work is how much of maxWork is used.
	work int
}

// NewEvaluator checks a job's inputs. Its error names an input, and never quotes a value.
func NewEvaluator(inputs []gitlab.Input) (*Evaluator, error) {
	values := object{}
	for position, input := range inputs {
		if input.Key == "" {
			return nil, fmt.Errorf("input %d has no name", position+1)
		}
		value, err := valueOf(input)
		if err != nil {
			return nil, fmt.Errorf("the input %q %w", input.Key, err)
		}
		if _, taken := values[input.Key]; !taken { // as under gitlab-runner, the first wins
			values[input.Key] = value
		}
	}
	return &Evaluator{job: object{"inputs": values}}, nil
}

// Error is an expression that has no value.
type Error struct {
	// Expression is as it is written, with its braces.
	Expression string
	Cause      error
}

func (e *Error) Error() string { return e.Expression + ": " + e.Cause.Error() }

// Interpolate replaces each expression in a template with its value, and each \${{ with ${{. Its error is an *Error.
//
// What comes from an input goes through escape, so that whatever reads the result next takes it literally.
// The author's own text does not, even inside an expression: in ${{ job.inputs.tag || "$CI_COMMIT_SHA" }}, the variable stays one.
func (e *Evaluator) Interpolate(template string, escape func(string) string) (string, error) {
	if !strings.Contains(template, opening) {
		return template, nil
	}
	var result strings.Builder
	for {
		before, after, found := strings.Cut(template, opening)
		if !found {
			return result.String() + template, nil
		}
		if unescaped, isEscaped := strings.CutSuffix(before, `\`); isEscaped {
			result.WriteString(unescaped + opening)
			template = after
			continue
		}
		result.WriteString(before)
		value, length, err := e.evaluateFirst(after)
		if err != nil {
			return "", err
		}
		for _, piece := range value {
			if piece.fromInput {
				piece.content = escape(piece.content)
			}
			result.WriteString(piece.content)
		}
		template = after[length:]
	}
}

// evaluateFirst evaluates the expression that source begins with, after its opening braces. The length includes the closing ones.
func (e *Evaluator) evaluateFirst(source string) (result text, length int, err error) {
	tree, length, err := parse(source)
	if err == nil {
		err = e.spend(length)
	}
	if err == nil {
		result, err = e.evaluateAsText(tree)
	}
	if err != nil {
		return nil, 0, &Error{Expression: opening + source[:length], Cause: err}
	}
	return result, length, nil
}

var errTooMuchWork = fmt.Errorf("the job's expressions handle more than the limit of %d MiB of text", maxWork>>20)

// spend counts bytes against maxWork.
func (e *Evaluator) spend(bytes int) error {
	e.work += bytes
	if e.work > maxWork {
		return errTooMuchWork
	}
	return nil
}
