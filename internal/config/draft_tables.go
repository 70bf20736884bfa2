package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// DropUnreadTables removes the tables that are for another executor or another type of cache, and says so for each.
// Many get there by accident, from variables such as DOCKER_HOST that are set for other programs.
func (d *Draft) DropUnreadTables() (notes []string) {
	executor := d.Get("executor")
	if !slices.Contains(Executors, executor) { // Check refuses it
		return nil
	}
	executors := []string{executor}
	cacheTypes := []string{d.Get("cache.Type")}
	if cells := d.entry.child("cells"); cells != nil {
		for _, cell := range cells.children {
			own := &Draft{cell}
			executors = append(executors, cmp.Or(own.Get("executor"), executor))
			cacheTypes = append(cacheTypes, own.Get("cache.Type"))
		}
	}
	drop := func(parent *node, path, name, reason string) {
		if table := parent.child(name); table != nil {
			parent.children = slices.DeleteFunc(parent.children, func(child *node) bool { return child == table })
			notes = append(notes, fmt.Sprintf("[%s.%s] is not written, since %s. It came from %s.", path, name, reason, strings.Join(table.origins(), ", ")))
		}
	}

	for _, table := range slices.Clone(d.entry.children) {
		name := strings.ToLower(table.name)
		isRead := slices.ContainsFunc(executors, func(executor string) bool { return (&Runner{Executor: executor}).mayRead(name) })
		if isExecutorTable(name) && !isRead {
			drop(d.entry, "runners", name, "the executor is "+executor)
		}
	}

	cache := d.entry.child("cache")
	if cache == nil || cache.kind != kindTable || len(cache.children) == 0 {
		return notes
	}
	for _, name := range []string{CacheS3, CacheGCS, CacheAzure} {
		namesBucket := d.Get("cache."+name+".BucketName") != "" || d.Get("cache."+name+".ContainerName") != ""
		switch {
		case slices.ContainsFunc(cacheTypes, func(cacheType string) bool { return strings.HasPrefix(cacheType, name) }): // also "s3v2"
		case cacheTypes[0] == "" && namesBucket: // only Type is forgotten, which has a finding
		default:
			drop(cache, "runners.cache", name, "the cache's Type is not "+name)
		}
	}
	if len(cache.children) == 0 {
		d.entry.children = slices.DeleteFunc(d.entry.children, func(child *node) bool { return child == cache })
	}
	return notes
}

// origins names the flags and files that a table's values came from.
func (n *node) origins() []string {
	if len(n.children) == 0 {
		return []string{n.file}
	}
	var all []string
	for _, child := range n.children {
		all = append(all, child.origins()...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}
