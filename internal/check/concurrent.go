package check

import (
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// applyConcurrent gives the templates of Helm values the concurrent that the chart would put above them.
// It does so only if the file sets one for all of them.
func (r *Report) applyConcurrent(documents []*yaml.Node) {
	var releases []*yaml.Node
	for _, document := range documents {
		releases = append(releases, findValues(document)...)
	}
	if len(releases) != 1 {
		return
	}
	given := member(releases[0], "concurrent")
	shards := member(releases[0], "shards")
	hasItsOwn := func(shard *yaml.Node) bool { return member(shard, "concurrent") != nil }
	if given == nil || shards != nil && slices.ContainsFunc(shards.Content, hasItsOwn) {
		return
	}
	concurrent, err := strconv.Atoi(given.Value)
	if err != nil || concurrent < 1 {
		return
	}
	r.knowsConcurrent = true
	for _, review := range r.reviews {
		if review.Template {
			review.Config.Concurrent = concurrent
		}
	}
}
