package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func TestAnEntrysLabelsAreLaidOverTheFiles(t *testing.T) {
	const second = "[[runners]]\nurl = 'https://gitlab.example.com'\ntoken = 'glrt-OTHER'\nexecutor = 'shell'\n"
	config := mustParse(t, "labels = {fleet = 'main', zone = 'a'}\n"+shellEntry+"labels = {zone = 'b', 'os.name' = 'debian-13'}\n"+second)
	want := []map[string]string{{"fleet": "main", "zone": "b", "os.name": "debian-13"}, {"fleet": "main", "zone": "a"}}
	if diff := cmp.Diff(want, []map[string]string{config.Runners[0].Labels, config.Runners[1].Labels}); diff != "" {
		t.Error(diff)
	}
}

func TestALabelThatGitLabWouldRefuseIsReportedAndNotSent(t *testing.T) {
	var many []string
	for i := range maxLabels {
		many = append(many, fmt.Sprintf("key%d = 'a'", i))
	}
	kept := map[string]string{"fleet": "main"}
	for text, c := range map[string]struct {
		problem string
		want    map[string]string
	}{
		"labels = {os = 'linux', fleet = 'main'}\n" + shellEntry:                               {"name must be 3 to 65", kept},
		shellEntry + "labels = {'-zone' = 'a', fleet = 'main'}":                                {"name must be 3 to 65", kept},
		shellEntry + "labels = {zone = 'a b', fleet = 'main'}":                                 {"value must be 1 to 256", kept},
		shellEntry + "labels = {zone = '', fleet = 'main'}":                                    {"value must be 1 to 256", kept},
		shellEntry + "labels = {zone = '" + strings.Repeat("a", 257) + "', fleet = 'main'}":    {"value must be 1 to 256", kept},
		"labels.fleet = 'main'\n" + shellEntry + "labels = {" + strings.Join(many, ", ") + "}": {"there are 33, and the limit is 32", nil},
	} {
		config, warnings, err := Parse("config.toml", []byte(text))
		if err != nil || len(warnings) != 1 || !strings.Contains(warnings[0].Message, c.problem) {
			t.Fatalf("%s: got %v and %v", text, warnings, err)
		}
		if diff := cmp.Diff(c.want, config.Runners[0].Labels, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s: %s", text, diff)
		}
		if _, _, err := ParseTemplate("config.toml", []byte(text)); err == nil {
			t.Errorf("%s: only `run` should go on", text)
		}
	}
}
