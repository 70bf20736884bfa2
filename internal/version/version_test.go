package version

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"
)

func TestTheSourceOfEachKindOfBuild(t *testing.T) {
	const commit = "0123456789abcdef0123456789abcdef01234567"
	for name, c := range map[string]struct {
		module, linked string
		settings       []debug.BuildSetting
		want           source
	}{
		"make":                 {module: "(devel)", linked: commit, want: source{revision: "01234567"}},
		"a clone at a tag":     {module: "v0.1.0", settings: []debug.BuildSetting{{Key: "vcs.revision", Value: commit}}, want: source{revision: "01234567"}},
		"a tag":                {module: "v0.2.0-rc.1", want: source{revision: "v0.2.0-rc.1"}},
		"a commit":             {module: "v0.0.0-20260102030405-0123456789ab", want: source{revision: "01234567"}},
		"a commit after a tag": {module: "v0.1.1-0.20260102030405-0123456789ab", want: source{revision: "01234567"}},
		"no repository":        {module: "(devel)", want: source{revision: "unknown"}},
	} {
		if got := sourceOf(&debug.BuildInfo{Main: debug.Module{Version: c.module}, Settings: c.settings}, c.linked); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

// The module is this package and a main, so that the real go command builds it in a moment.
func TestGoInstallGivesTheTrueVersion(t *testing.T) {
	if testing.Short() {
		t.Skip("it links three programs")
	}
	const module = "example.com/berth"
	clone, proxy, bin := t.TempDir(), t.TempDir(), t.TempDir()
	run := func(command ...string) string {
		t.Helper()
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Dir = clone
		cmd.Env = append(os.Environ(), "GOBIN="+bin, "GOMODCACHE="+bin+"/modules", "GOFLAGS=-buildvcs=auto -modcacherw",
			"GOPROXY=file://"+proxy, "GOSUMDB=off", "GIT_CONFIG_GLOBAL="+os.DevNull)
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %v\n%s", command, err, output)
		}
		return strings.TrimSpace(string(output))
	}
	write := func(path, text string) {
		t.Helper()
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(target, revision string) {
		t.Helper()
		run("go", "install", target)
		if got := run(bin + "/berth"); !strings.HasPrefix(got, Release+" ("+revision+"; go") {
			t.Errorf("go install %s gives %q, want the revision %s", target, got, revision)
		}
	}

	code, err := os.ReadFile("version.go")
	if err != nil {
		t.Fatal(err)
	}
	const goMod = "module " + module + "\ngo 1.26\n"
	write(clone+"/go.mod", goMod)
	write(clone+"/version.go", strings.Replace(string(code), "\npackage version", "\npackage main", 1)+"func main() { println(String()) }\n")
	run("git", "init")
	run("git", "add", ".")
	run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "Start")
	commit := run("git", "rev-parse", "HEAD")[:8]
	expect(".", commit)

	write(clone+"/notes", "not committed")
	expect(".", commit+"-modified")

	served := proxy + "/" + module + "/@v/"
	write(served+"list", "v0.1.0\n")
	write(served+"v0.1.0.info", `{"Version": "v0.1.0"}`)
	write(served+"v0.1.0.mod", goMod)
	run("git", "archive", "--prefix="+module+"@v0.1.0/", "--output="+served+"v0.1.0.zip", "HEAD")
	expect(module+"@v0.1.0", "v0.1.0")
}
