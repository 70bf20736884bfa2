package check

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/berth-ci/berth/internal/config"
)

func parseYAML(data []byte) (documents []*yaml.Node, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, err
		}
		documents = append(documents, document.Content...)
	}
}

// isValues reports whether the documents are Helm values or manifests. Parsing as YAML is not proof:
// TOML parses as a mapping too, if one of its strings has a colon.
func isValues(documents []*yaml.Node) bool {
	return slices.ContainsFunc(documents, func(document *yaml.Node) bool {
		return member(document, "kind") != nil || len(findValues(document)) > 0
	})
}

// findValues returns the mappings that are a chart's values, also those of a subchart or in a HelmRelease.
func findValues(document *yaml.Node) []*yaml.Node {
	if kind := member(document, "kind"); kind != nil && (kind.Value == "Runner" || kind.Value == "MultiRunner") {
		return nil
	}
	if found := outermost(document, hasRunners); len(found) > 0 {
		return found
	}
	// Other charts have such keys too, so they count only in a file that has nothing better.
	return outermost(document, func(n *yaml.Node) bool {
		return cmp.Or(member(n, "gitlabUrl"), member(n, "runnerToken"), member(n, "runnerRegistrationToken")) != nil ||
			member(member(n, "operator"), "enabled") != nil && member(n, "image") != nil
	})
}

func hasRunners(n *yaml.Node) bool {
	runners := member(n, "runners")
	shards := member(n, "shards")
	if runners != nil && runners.Kind == yaml.MappingNode {
		return true
	}
	return shards != nil && slices.ContainsFunc(shards.Content, func(shard *yaml.Node) bool {
		return cmp.Or(member(shard, "runners"), member(shard, "runnerToken")) != nil
	})
}

// outermost returns the matching nodes that are not inside another match.
func outermost(n *yaml.Node, match func(*yaml.Node) bool) (found []*yaml.Node) {
	if match(n) {
		return []*yaml.Node{n}
	}
	for _, child := range n.Content {
		found = append(found, outermost(child, match)...)
	}
	return found
}

var (
	yamlError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
	// quotedAnchor is where the library repeats its input, which may be a password that starts with "*".
	quotedAnchor = regexp.MustCompile(`anchor '.*'`)
)

// readYAML checks the parsed documents, or reports err, the error from parsing them.
func (r *Report) readYAML(data []byte, documents []*yaml.Node, err error) {
	if err != nil {
		line, reason := 0, err.Error()
		if match := yamlError.FindStringSubmatch(reason); match != nil {
			line, _ = strconv.Atoi(match[1]) // 0 if it names none
			reason = match[2]
		}
		r.fail(line, config.CodeSyntax, "not valid YAML: "+quotedAnchor.ReplaceAllString(reason, "anchor"))
		return
	}
	for _, document := range documents {
		r.readManifests(document)
		for _, values := range findValues(document) {
			r.Form = "Helm values"
			r.readValues(data, document, values)
		}
	}
	if r.Form == "" && len(r.fileFindings) == 0 {
		r.fail(0, config.CodeMissing, "this file has none of runners, shards, gitlabUrl and runnerToken, so nothing was checked; name a config.toml, or the chart's values in one file, as `helm get values` prints them")
	}
}

// lineFinder maps the lines of a scalar's text to those of its file.
func lineFinder(data []byte, scalar *yaml.Node) func(int) int {
	if scalar.Style&yaml.LiteralStyle != 0 {
		return func(line int) int { return scalar.Line + line }
	}
	// Other styles fold or escape line breaks, so each line is looked for from where the last one was.
	file := strings.Split(string(data), "\n")
	at := scalar.Line
	lines := []int{at}
	for line := range strings.SplitSeq(scalar.Value, "\n") {
		const lookAhead = 3
		start, _, _ := strings.Cut(strings.TrimSpace(line), `"`)
		nearby := file[min(at-1, len(file)):min(at+lookAhead, len(file))]
		at += max(slices.IndexFunc(nearby, func(candidate string) bool { return strings.Contains(candidate, start) }), 0)
		lines = append(lines, at)
	}
	return func(line int) int { return lines[min(line, len(lines)-1)] }
}
