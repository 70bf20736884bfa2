package config

import (
	"os"
	"strconv"
	"strings"
	"testing"
)

func TestTheFlagsThatAreOnByDefaultExist(t *testing.T) {
	for _, name := range flagsOnByDefault {
		if _, known := findFlag(name); !known {
			t.Errorf("%s is no feature flag", name)
		}
	}
}

func TestTheFlagsDefaultsAgreeWithTheReferenceList(t *testing.T) {
	data, err := os.ReadFile(shared + "reference/config-keys.tsv")
	if err != nil {
		t.Skip("no reference list of gitlab-runner's keys")
	}
	for _, flag := range Flags() {
		if row := flagTable + flag.Name + "\tboolean\t" + strconv.FormatBool(flag.Default); !strings.Contains(string(data), row) {
			t.Errorf("gitlab-runner's default for %s is not %t", flag.Name, flag.Default)
		}
	}
}

func TestRotationCannotBeTurnedOffByAVariable(t *testing.T) {
	text := shellEntry + "environment = ['" + DisableRotationFlag + "=true']"
	findings := Examine("config.toml", []byte(text), ExamineOptions{Purpose: ForCheck}).Findings()
	if len(findings) != 1 || findings[0].Severity != SeverityWarning || !strings.Contains(findings[0].Message, "[runners.feature_flags]") {
		t.Errorf("got %v", findings)
	}
}
