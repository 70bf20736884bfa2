package check

import (
	"cmp"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// member returns a mapping's value, or nil.
func member(mapping *yaml.Node, name string) *yaml.Node {
	if mapping == nil || mapping.Kind != yaml.MappingNode {
		return nil
	}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], pair[1]
		if key.Value != name {
			continue
		}
		if value.Kind == yaml.AliasNode {
			return value.Alias
		}
		return value
	}
	return nil
}

// named returns the item of a list that has that name, or nil.
func named(list *yaml.Node, name string) *yaml.Node {
	if list == nil || list.Kind != yaml.SequenceNode {
		return nil
	}
	for _, item := range list.Content {
		if own := member(item, "name"); own != nil && own.Value == name {
			return item
		}
	}
	return nil
}

// itemAt returns the item of a list at that index, or nil.
func itemAt(list *yaml.Node, index string) *yaml.Node {
	position, err := strconv.Atoi(index)
	if err != nil || list.Kind != yaml.SequenceNode || position < 0 || position >= len(list.Content) {
		return nil
	}
	return list.Content[position]
}

// nearestLine returns the line of the key or item at the end of a path, or of the last one on it that is written there.
// The path leads through a list by item, which is named or itemAt.
func nearestLine(node *yaml.Node, path []string, item func(list *yaml.Node, step string) *yaml.Node) int {
	line := node.Line
	for _, step := range path {
		next := cmp.Or(member(node, step), item(node, step))
		if next == nil {
			break
		}
		line = next.Line
		for pair := range slices.Chunk(node.Content, 2) {
			if node.Kind == yaml.MappingNode && pair[0].Value == step {
				line = pair[0].Line
			}
		}
		node = next
	}
	return line
}
