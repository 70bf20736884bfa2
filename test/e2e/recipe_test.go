//go:build e2e

package e2e

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

// recipe is what a section of docs/building-images.md tells its reader to paste.
type recipe struct {
	// tables has the content of each executor's table in config.toml.
	tables map[string]string
	job    recipeJob
}

// recipeJob is a job in .gitlab-ci.yml.
type recipeJob struct {
	Image     recipeImage       `json:"image"`
	Services  []recipeImage     `json:"services"`
	Variables map[string]string `json:"variables"`
	Script    []string          `json:"script"`
}

type recipeImage struct {
	Name       string            `json:"name"`
	Entrypoint []string          `json:"entrypoint"`
	Variables  map[string]string `json:"variables"`
}

var (
	tableBlock = regexp.MustCompile("(?s)```toml\n\\[runners\\.(\\w+)\\]\n(.*?)```")
	jobBlock   = regexp.MustCompile("(?s)```yaml\nbuild-image:\n(.*?)```")
)

func readRecipe(t *testing.T, heading string) recipe {
	t.Helper()
	page, err := os.ReadFile("../../docs/building-images.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n##")
	found := recipe{tables: map[string]string{}}
	for _, block := range tableBlock.FindAllStringSubmatch(section, -1) {
		found.tables[block[1]] = block[2]
	}
	job := jobBlock.FindStringSubmatch(section)
	if job == nil || len(found.tables) != len(containerRigs) {
		t.Fatalf("the section %q needs a job, and a table for each executor", heading)
	}
	if err := yaml.UnmarshalStrict([]byte(job[1]), &found.job); err != nil {
		t.Fatal(err)
	}
	return found
}

// spec returns the job as GitLab would send it, with those lines after its script.
func (j recipeJob) spec(more ...string) gitlabsim.Spec {
	spec := gitlabsim.Spec{
		Script:    slices.Concat(j.Script, more),
		Variables: sortedVariables(j.Variables),
		Edit:      withImage(func(image *gitlab.Image) { *image = j.Image.payload() }),
	}
	for _, service := range j.Services {
		spec.Services = append(spec.Services, service.payload())
	}
	return spec
}

func (i recipeImage) payload() gitlab.Image {
	return gitlab.Image{Name: i.Name, Entrypoint: i.Entrypoint, Variables: sortedVariables(i.Variables)}
}

func sortedVariables(values map[string]string) (list []gitlab.Variable) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		list = append(list, variables(key, values[key])...)
	}
	return list
}
