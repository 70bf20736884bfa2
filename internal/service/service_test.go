package service

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTheShippedUnitIsWhatInstallWrites(t *testing.T) {
	shipped, err := os.ReadFile("../../deploy/berth.service")
	if err != nil {
		t.Fatal(err)
	}
	manager := Manager{Program: "/usr/local/bin/berth", User: "gitlab-runner", WorkingDirectory: "/home/gitlab-runner"}
	if diff := cmp.Diff(string(shipped), Service{Name: DefaultName}.unit(manager)); diff != "" {
		t.Error(diff)
	}
}

func TestTheUnitFollowsTheFlags(t *testing.T) {
	manager := Manager{Program: "/opt/my tools/berth", Config: `/etc/"a"/100%/${B}.toml`, WorkingDirectory: "/a\nb", InitUser: "ci"}
	unit := Service{Name: "second", PerUser: true}.unit(manager)
	for _, line := range []string{
		`ExecStart="/opt/my tools/berth" run --config "/etc/\"a\"/100%%/$$\x7bB}.toml" --working-directory "/a\nb"`,
		"User=ci",
		"StateDirectory=second",
		"WantedBy=default.target",
	} {
		if !strings.Contains(unit, "\n"+line+"\n") {
			t.Errorf("no line %s in:\n%s", line, unit)
		}
	}
}

// callersAccount returns the --user that the caller must give.
func callersAccount() string {
	if os.Getuid() == 0 {
		return "root"
	}
	return ""
}

func TestPathsBecomeAbsolute(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	got, err := Manager{Config: "ci.toml", User: callersAccount()}.resolve()
	if want := (Manager{Config: dir + "/ci.toml", WorkingDirectory: dir, User: callersAccount()}); err != nil || got != want {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestWhatCouldNotStartIsRefused(t *testing.T) {
	refusals := map[string]Manager{
		"not both":        {User: "a", InitUser: "b"},
		"no such file":    {User: callersAccount(), WorkingDirectory: "absent"},
		"not a directory": {User: callersAccount(), WorkingDirectory: "unit.go"},
	}
	if os.Getuid() == 0 {
		refusals["--user gitlab-runner"] = Manager{}
		refusals["useradd --system --create-home nobody-here"] = Manager{InitUser: "nobody-here"}
	} else {
		refusals["only root"] = Manager{User: "root"}
	}
	for want, manager := range refusals {
		if _, err := manager.resolve(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", manager, err, want)
		}
	}
	for _, name := range []string{"", "../berth", "--now", "a b"} {
		if err := (Service{Name: name}).check(); err == nil || !strings.Contains(err.Error(), "--service must") {
			t.Errorf("the name %q: %v", name, err)
		}
	}
}

func TestAConfigIsCreatedPrivateAndNeverReplaced(t *testing.T) {
	manager := Manager{Config: filepath.Join(t.TempDir(), "etc", "berth", "config.toml")}
	if err := manager.createConfig(); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(manager.Config); err != nil || info.Mode() != 0o600 {
		t.Fatalf("got %v, %v", info, err)
	}
	if err := os.WriteFile(manager.Config, []byte("concurrent = 3"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := manager.createConfig(); err != nil {
		t.Fatal(err)
	}
	if text, _ := os.ReadFile(manager.Config); string(text) != "concurrent = 3" {
		t.Errorf("the config became %q", text)
	}
}
