//go:build e2e

// Package monitoring checks the alerts and the docs' queries with the real promtool.
package monitoring

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

const alertTests = "testdata/alerts_test.yaml"

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func runPromtoolTests(t *testing.T, path string) {
	t.Helper()
	if output, err := exec.Command("promtool", "test", "rules", path).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

// matches returns the first group of each match.
func matches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func TestTheAlertsPassTheirTests(t *testing.T) { runPromtoolTests(t, alertTests) }

func TestEachAlertHasATestAndLinksToItsSectionOfTheRunbook(t *testing.T) {
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert       string
				Annotations map[string]string
			}
		}
	}
	if err := yaml.Unmarshal([]byte(read(t, "../../deploy/alerts/berth.yaml")), &file); err != nil {
		t.Fatal(err)
	}
	var alerts []string
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			alerts = append(alerts, rule.Alert)
			if link := rule.Annotations["runbook_url"]; !strings.HasSuffix(link, "/docs/runbook.md#"+strings.ToLower(rule.Alert)) {
				t.Errorf("%s links to %q", rule.Alert, link)
			}
		}
	}
	slices.Sort(alerts)

	sections := matches(`(?m)^## (Berth\w+)$`, read(t, "../../docs/runbook.md"))
	slices.Sort(sections)
	if diff := cmp.Diff(alerts, sections); diff != "" {
		t.Errorf("(-alerts +the runbook's sections):\n%s", diff)
	}
	fired := matches(`alertname: (\w+)\n\s+exp_alerts:`, read(t, alertTests))
	slices.Sort(fired)
	if diff := cmp.Diff(alerts, slices.Compact(fired)); diff != "" {
		t.Errorf("(-alerts +those that fire in a test):\n%s", diff)
	}
}

func TestTheMovesQueryTellsTheRunnersApart(t *testing.T) {
	queries := matches("(?s)```promql\n(.*?)```", read(t, "../../docs/moving.md"))
	if len(queries) != 1 {
		t.Fatalf("the page has %d queries", len(queries))
	}
	tests := strings.Replace(read(t, "testdata/moving_test.yaml"), "QUERY", strings.Join(strings.Fields(queries[0]), " "), 1)
	path := filepath.Join(t.TempDir(), "moving_test.yaml")
	if err := os.WriteFile(path, []byte(tests), 0o600); err != nil {
		t.Fatal(err)
	}
	runPromtoolTests(t, path)
}
