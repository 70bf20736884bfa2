package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

// entry uses an executor that Berth cannot run, which must not matter to these commands.
func (w workstation) entry(name, token string) string {
	return fmt.Sprintf("\n[[runners]]\nname = %q\nurl = %q\ntoken = %q\nexecutor = 'parallels'\n[runners.ssh]\nhost = 'h'\n", name, w.gitLab.URL(), token)
}

func TestVerify(t *testing.T) {
	w := newWorkstation(t, gitlabsim.Options{})
	good := "# ours\n" + w.entry("good", w.gitLab.AddRunner().Token)
	w.write("config.toml", good+w.entry("bad", "glrt-revoked")+w.entry("old", "revoked"))
	t.Setenv("CI_SERVER_TOKEN", "unrelated")

	w.succeeds("verify -n good --url=", "Verifying runner... is valid")
	w.fails("verify", "is valid", "is not valid", "is removed", w.gitLab.URL(), "403")
	w.fails("verify -n other", `no runner matches the name "other"`)
	w.gitLab.SetOutage(gitlabsim.BadGateway)
	w.fails("verify --delete", "502")
	w.contains(w.config(), "bad")
	w.gitLab.SetOutage(gitlabsim.None)
	w.succeeds("verify --delete")
	if diff := cmp.Diff(good, w.config()); diff != "" {
		t.Error(diff)
	}
	w.gitLab.Close()
	w.fails("verify", w.gitLab.URL())
}

func TestUnregister(t *testing.T) {
	w := newWorkstation(t, gitlabsim.Options{})
	first, second := w.gitLab.AddRunner().Token, w.gitLab.AddRunner().Token
	revoked := w.entry("bad", "glrt-revoked")
	w.write("config.toml", revoked+w.entry("twin", first)+w.entry("twin", second))

	w.fails("unregister", "--all-runners")
	w.fails("unregister -n twin", "2 runners match")
	w.succeeds("verify -t " + first)
	w.succeeds("unregister -t " + first)
	if diff := cmp.Diff(revoked+w.entry("twin", second), w.config()); diff != "" {
		t.Error(diff)
	}
	// GitLab has never heard of the second one's manager.
	t.Setenv("CI_SERVER_TOKEN", "unrelated")
	w.fails("unregister --all-runners", `runner "bad"`, "403")
	if diff := cmp.Diff(revoked, w.config()); diff != "" {
		t.Error(diff)
	}
	if !w.gitLab.HasRunner(first) || !w.gitLab.HasRunner(second) || len(w.gitLab.Managers()) > 0 {
		t.Errorf("want both runners and no manager, got %+v", w.gitLab.Managers())
	}

	wrongURL := strings.Replace(w.entry("lost", first), w.gitLab.URL(), w.gitLab.URL()+"/elsewhere", 1)
	w.write("config.toml", wrongURL)
	w.fails("unregister -t "+first, "404")
	w.contains(w.config(), wrongURL)
}

func TestListHidesSecrets(t *testing.T) {
	w := newWorkstation(t, gitlabsim.Options{})
	w.fails("list", w.path, "berth register")
	t.Setenv("UNSET", "")
	text := w.entry("one", "glrt-123456789SECRETSECRET") + w.entry("", "SECRET") + w.entry("three", "$UNSET")
	w.write("config.toml", strings.ReplaceAll(text, "://", "://user:SECRET@"))
	output := w.succeeds("list", "one    Executor=parallels  Token=123456789  URL="+w.gitLab.URL(), "three", "UNSET is not set")
	if strings.Contains(output, "SECRET") {
		t.Errorf("printed a secret:\n%s", output)
	}
}
