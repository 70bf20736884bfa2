//go:build e2e

// Package monitoring checks the alerts with the real promtool.
package monitoring

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func TestTheAlertsPassTheirTestsAndAreExplained(t *testing.T) {
	if output, err := exec.Command("promtool", "test", "rules", "testdata/alerts_test.yaml").CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	for _, match := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read("../../deploy/alerts/berth.yaml"), -1) {
		for _, path := range []string{"testdata/alerts_test.yaml", "../../docs/monitoring.md"} {
			if !strings.Contains(read(path), match[1]) {
				t.Errorf("%s says nothing of %s", path, match[1])
			}
		}
	}
}
