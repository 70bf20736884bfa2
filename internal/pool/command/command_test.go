package command

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/pool"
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

func TestTheExampleSpeaksTheProtocol(t *testing.T) {
	hcloud := script(t, "hcloud", `echo "$*" >>"$0.calls"; [ "$2" != list ] || printf '1   running    192.0.2.1\n2   starting   192.0.2.2\n'`)
	t.Setenv("PATH", filepath.Dir(hcloud)+":"+os.Getenv("PATH"))
	provider, err := Open("../../../deploy/providers/hetzner")
	if err != nil {
		t.Fatal(err)
	}
	listing, err := provider.List(t.Context())
	want := []pool.Instance{{ID: "1", State: pool.StateRunning, Address: "192.0.2.1:22"}, {ID: "2", State: pool.StateCreating, Address: "192.0.2.2:22"}}
	if diff := cmp.Diff(want, listing.Instances); err != nil || diff != "" {
		t.Error(err, diff)
	}
	if errCreate, errDelete := provider.Create(t.Context(), 2), provider.Delete(t.Context(), []string{"1", "2"}); errCreate != nil || errDelete != nil {
		t.Fatal(errCreate, errDelete)
	}
	if calls, _ := os.ReadFile(hcloud + ".calls"); strings.Count(string(calls), "server create") != 2 || !strings.HasSuffix(string(calls), "server delete 1 2\n") {
		t.Errorf("hcloud was called with:\n%s", calls)
	}
}
