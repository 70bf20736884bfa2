package command

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func script(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+text), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestABadListingIsAnErrorAndNeverAnEmptyGroup(t *testing.T) {
	for text, want := range map[string]string{
		"":                                    "did not print a JSON array",
		"echo null":                           "did not print a JSON array",
		"echo '[]'; echo denied >&2; exit 3":  `exit status 3: "denied"`,
		`echo '[{"id": "a", "state": "up"}]'`: `the state of "a" is "up"`,
		`echo '[{"id": "-rf", "state": "running"}]'`: "pass for a flag",
	} {
		if _, err := (&Provider{script(t, "provider", text)}).List(t.Context()); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
