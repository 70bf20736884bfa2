package joblog

import (
	"regexp"
	"strings"
	"testing"
)

func TestNoMessageAfterTheScriptLooksLikeCoverage(t *testing.T) {
	const message = "app-1.2.3.zip, 10.0.0.1, 25% or 7 %, 99.5% and version.2"
	var written strings.Builder
	log := New(&written, Options{Secrets: []string{"secret-4.5"}})
	log.Printf("%s", message)
	if written.String() != message+"\n" {
		t.Errorf("before the script's end, the message became %q", &written)
	}

	written.Reset()
	log.AvoidCoverageMatches()
	log.Printf("%s secret-4.5", message)
	if match := regexp.MustCompile(`\d+\s*%|\d+\.\d+`).FindString(written.String()); match != "" {
		t.Errorf("GitLab would record %q from %q", match, &written)
	}
	if shown := strings.ReplaceAll(written.String(), wordJoiner, ""); shown != message+" [MASKED]\n" {
		t.Errorf("the reader sees %q", shown)
	}
}
