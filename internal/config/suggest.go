package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	useEnvironment = `give jobs variables with environment = ["NAME=value"] under [[runners]]`
	setInGitLab    = "that is set on the runner's page in GitLab, not in this file"
	nameIsImage    = "a service's image goes in name"
)

// knownMistakes are the keys that people expect to exist, or that once did, by their paths in lower case.
var knownMistakes = map[string]string{
	"runners.tags":                       setInGitLab,
	"runners.tag_list":                   setInGitLab,
	"runners.run_untagged":               setInGitLab,
	"runners.locked":                     setInGitLab,
	"runners.env":                        useEnvironment,
	"runners.tls-skip-verify":            "certificates are always verified, so name the authority in tls-ca-file",
	"runners.pre_clone_script":           "it is now called pre_get_sources_script",
	"runners.post_clone_script":          "it is now called post_get_sources_script",
	"runners.kubernetes.env":             useEnvironment,
	"runners.kubernetes.labels":          "did you mean pod_labels?",
	"runners.kubernetes.resources":       "write each amount as a key of its own, such as cpu_request and memory_limit",
	"runners.kubernetes.cpus":            "it is now called cpu_limit",
	"runners.kubernetes.memory":          "it is now called memory_limit",
	"runners.kubernetes.service_cpus":    "it is now called service_cpu_limit",
	"runners.kubernetes.service_memory":  "it is now called service_memory_limit",
	"runners.kubernetes.helper_cpus":     "it is now called helper_cpu_limit",
	"runners.kubernetes.helper_memory":   "it is now called helper_memory_limit",
	"runners.kubernetes.services.image":  nameIsImage,
	"runners.docker.services.image":      nameIsImage,
	"runners.docker.env":                 useEnvironment,
	"runners.docker.insecure_registries": "that is a setting of the Docker daemon, in its daemon.json",
}

// suggest returns the fix for an unknown key of table.
func suggest(table *Setting, n *node, runner *Runner) string {
	if fix, ok := knownMistakes[strings.ToLower(joinKey(table.Path, n.name))]; ok {
		return fix
	}
	if table.Path == "runners.cells" && table.parent.key(n.name) != nil {
		return "a cell cannot change it, so it belongs under [[runners]]"
	}
	for _, candidate := range nearbyTables(table, runner) {
		if candidate.key(n.name) != nil {
			return "it belongs " + candidate.describeTable() + whyMisplaced(table, candidate)
		}
	}
	if similar := table.similarKey(n.name); similar != nil {
		return fmt.Sprintf("did you mean %s?", similar.Name)
	}
	if key := anyKeyNamed(n.name); key != nil {
		return "a key of that name exists only " + key.parent.describeTable()
	}
	var topLevelKeys []string
	for _, child := range n.children {
		if key := Catalog().key(child.name); key != nil {
			topLevelKeys = append(topLevelKeys, key.Name)
		}
	}
	if len(topLevelKeys) > 0 {
		return fmt.Sprintf("remove it, and move what is written below it (%s) to the top of the file", strings.Join(topLevelKeys, ", "))
	}
	return "remove it, or look up the right name in the configuration reference"
}

// nearbyTables returns the tables in which a misplaced key of table most likely belongs, best first.
func nearbyTables(table *Setting, runner *Runner) []*Setting {
	var tables []*Setting
	for above := table.parent; above != nil; above = above.parent {
		tables = append(tables, above)
	}
	runners := Catalog().Find("runners")
	if runner != nil {
		for _, name := range runner.traits().tables {
			tables = append(tables, runners.key(name))
		}
	}
	for _, below := range table.Keys {
		if below.Support == Honoured && below.Path != "runners.cells" {
			tables = append(tables, below)
		}
	}
	return tables
}

func (s *Setting) describeTable() string {
	if s.parent == nil {
		return "at the top of the file"
	}
	return "under " + s.Header()
}

// whyMisplaced explains that a key belongs to the last header above it, where that is the likely mistake.
func whyMisplaced(table, candidate *Setting) string {
	if candidate.parent != nil && !strings.HasPrefix(table.Path, candidate.Path+".") {
		return ""
	}
	return ": move it up, since a key goes to the last header above it, however it is indented"
}

var withoutSeparators = strings.NewReplacer("_", "", "-", "")

// similarKey returns the key that name is probably a typo of, or nil.
func (s *Setting) similarKey(name string) *Setting {
	const longestKey = 100
	if len(name) > longestKey {
		return nil
	}
	name = withoutSeparators.Replace(strings.ToLower(name))
	var best *Setting
	bestDistance := longestKey
	for _, key := range s.Keys {
		candidate := withoutSeparators.Replace(strings.ToLower(key.Name))
		distance := levenshtein.ComputeDistance(name, candidate)
		shorter := min(len(name), len(candidate))
		isTypo := distance <= min((shorter+1)/3, 3)
		partial := shorter >= 6 && (strings.Contains(candidate, name) || strings.HasPrefix(name, candidate))
		if (isTypo || partial) && distance < bestDistance {
			best = key
			bestDistance = distance
		}
	}
	return best
}

// anyKeyNamed returns the key of that name if only one table has it.
func anyKeyNamed(name string) *Setting {
	found := slices.DeleteFunc(Catalog().All(), func(key *Setting) bool {
		return !strings.EqualFold(key.Name, name) || key.parent.Path == "runners.cells"
	})
	if len(found) != 1 {
		return nil
	}
	return found[0]
}
