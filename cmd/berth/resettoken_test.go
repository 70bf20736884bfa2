package main

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

func (w workstation) runnerEntry(name string, id int64, token string) string {
	return fmt.Sprintf("[[runners]] # mine\n  name = %q\n  url = %q\n  id = %d\n  token = %q\n  executor = 'ssh'\n", name, w.gitLab.URL(), id, token)
}

// savedTokens returns the config's tokens. They must all work.
func (w workstation) savedTokens() (tokens []string) {
	w.Helper()
	file, err := config.Open(w.path)
	if err != nil {
		w.Fatal(err)
	}
	for _, entry := range file.Entries {
		if !w.gitLab.HasRunner(entry.Token) {
			w.Errorf("the token of %s does not work", entry.Name)
		}
		tokens = append(tokens, entry.Token)
	}
	return tokens
}

func TestResetTokenReplacesTheChosenTokens(t *testing.T) {
	w := newWorkstation(t, gitlabsim.Options{})
	one, two := w.gitLab.AddExpiringRunner(time.Hour), w.gitLab.AddRunner()
	w.write("config.toml", w.runnerEntry("one", one.ID, one.Token)+w.runnerEntry("two", two.ID, two.Token)+w.runnerEntry("twin", two.ID, two.Token))
	for flags, want := range map[string]string{
		"--name one":  "[true false false]",
		"--name twin": "[false true true]",
		fmt.Sprint("--url ", w.gitLab.URL(), " --id ", one.ID): "[true false false]",
		"--all-runners": "[true true true]",
	} {
		before := w.savedTokens()
		output := w.succeeds("reset-token "+flags, "The token was reset")
		var changed []bool
		for i, token := range w.savedTokens() {
			changed = append(changed, token != before[i])
		}
		if fmt.Sprint(changed) != want || strings.Contains(output, "glrt-") {
			t.Errorf("%s changed %v, want %s, and printed:\n%s", flags, changed, want, output)
		}
	}
	w.contains(w.config(), "[[runners]] # mine\n", "  token_expires_at = 0001-01-01T00:00:00Z\n", "  token_expires_at = 2")
}

func TestResetTokenReplacesALostTokenWithAnAccessToken(t *testing.T) {
	w := newWorkstation(t, gitlabsim.Options{})
	runner := w.gitLab.AddExpiringRunner(time.Hour)
	accessToken := w.gitLab.AddAccessToken(gitlabsim.AccessToken{Scopes: []string{"manage_runner"}})
	w.write("config.toml", w.runnerEntry("one", 0, "glrt-expired"))
	w.fails("reset-token -n one --pat "+accessToken, "needs `id`")
	w.write("config.toml", w.runnerEntry("one", runner.ID, "glrt-expired"))
	w.fails("reset-token -n one", "does not accept the token", "--pat")
	if output := w.fails("reset-token -n one --pat glpat-mistyped", "401"); strings.Contains(output, "glpat") {
		t.Error(output)
	}
	w.succeeds("reset-token -n one --pat " + accessToken)
	w.savedTokens()
}

func TestResetTokenRefusesBeforeItAsksGitLab(t *testing.T) {
	w := newWorkstation(t, gitlabsim.Options{})
	one, two := w.gitLab.AddRunner(), w.gitLab.AddRunner()
	t.Setenv("TOKEN", two.Token)
	w.fails("reset-token --all-runners", "does not exist")
	text := w.runnerEntry("same", one.ID, one.Token) + w.runnerEntry("same", two.ID, "$TOKEN")
	w.write("config.toml", text)
	w.fails("reset-token", "say which runner")
	w.fails("reset-token --all-runners --name same", "either")
	w.fails("reset-token --id 7", "no runner matches the id 7")
	w.fails("reset-token --name same", "2 runners match")
	w.fails(fmt.Sprint("reset-token --id ", two.ID), "config.toml:7", "the token comes from a variable")
	if err := os.Chmod(w.path, 0o400); err != nil {
		t.Fatal(err)
	}
	w.fails(fmt.Sprint("reset-token --id ", one.ID), "the config is read-only")
	if w.savedTokens(); w.config() != text {
		t.Errorf("the config became:\n%s", w.config())
	}
}
