package gitlabsim_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

// workTree runs git in a folder, with an environment that later changes to the test's own do not reach.
type workTree struct {
	t      *testing.T
	binary string
	folder string
	env    []string
}

func newWorkTree(t *testing.T) workTree {
	binary, err := exec.LookPath("git")
	check(t, err)
	w := workTree{t, binary, t.TempDir(), []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0",
	}}
	w.must("init", "--quiet")
	return w
}

func (w workTree) git(args ...string) (string, error) {
	command := exec.CommandContext(w.t.Context(), w.binary, args...)
	command.Dir, command.Env = w.folder, w.env
	output, err := command.CombinedOutput()
	return string(output), err
}

func (w workTree) must(args ...string) string {
	w.t.Helper()
	output, err := w.git(args...)
	if err != nil {
		w.t.Fatalf("git %v: %v\n%s", args, err, output)
	}
	return output
}

func (w workTree) checkOut(info gitlab.GitInfo) {
	w.t.Helper()
	w.must("config", "remote.origin.url", info.RepoURL)
	w.must(append([]string{"fetch", "--depth=1", "origin"}, info.Refspecs...)...)
	w.must("checkout", "--quiet", info.SHA)
}

// wantFiles compares the tracked files, those of submodules included.
func (w workTree) wantFiles(want map[string]string) {
	w.t.Helper()
	got := map[string]string{}
	for name := range strings.SplitSeq(strings.TrimSuffix(w.must("ls-files", "-z", "--recurse-submodules"), "\x00"), "\x00") {
		content, err := os.ReadFile(filepath.Join(w.folder, name))
		check(w.t, err)
		got[name] = string(content)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		w.t.Errorf("files (-want +got):\n%s", diff)
	}
}

var defaultFiles = map[string]string{"README.md": "hello\n", "src/main.c": "int main(void) { return 0; }\n"}

func TestGitServesBothProtocolVersions(t *testing.T) {
	f := start(t, gitlabsim.Options{})
	_, payload, _ := f.run(gitlabsim.Spec{})
	for _, version := range []string{"0", "2"} {
		tree := newWorkTree(t)
		tree.must("config", "protocol.version", version)
		tree.checkOut(payload.GitInfo)
		tree.wantFiles(defaultFiles)
	}
}

func TestJobChecksOutTheCommitThatItWasQueuedFor(t *testing.T) {
	f := start(t, gitlabsim.Options{})
	f.Enqueue(f.runner, gitlabsim.Spec{})
	const oddName = "a \"b\"\\\né"
	check(t, f.DefaultProject().Commit(map[string]string{oddName: ""}, "src"))
	f.Enqueue(f.runner, gitlabsim.Spec{})

	tree := newWorkTree(t)
	tree.checkOut(f.ask("").Job.GitInfo)
	tree.wantFiles(defaultFiles)
	tree.checkOut(f.ask("").Job.GitInfo)
	tree.wantFiles(map[string]string{"README.md": "hello\n", oddName: ""})
	equal(t, tree.must("rev-parse", "HEAD"), f.DefaultProject().SHA+"\n")
}

func TestSubmoduleResolvesByARelativeURLAfterItsProjectMovedOn(t *testing.T) {
	f := start(t, gitlabsim.Options{})
	library, err := f.AddProject("other/deep/lib", map[string]string{"lib.c": "old"})
	check(t, err)
	project, err := f.AddProject("group/app", nil, gitlabsim.Submodule{Path: "vendor/lib", Project: library})
	check(t, err)
	check(t, library.Commit(map[string]string{"lib.c": "new"}))
	_, payload, _ := f.run(gitlabsim.Spec{Project: project})

	tree := newWorkTree(t)
	tree.checkOut(payload.GitInfo)
	tree.must("submodule", "update", "--init", "--depth=1")
	tree.wantFiles(map[string]string{
		".gitmodules":      "[submodule \"vendor/lib\"]\n\tpath = \"vendor/lib\"\n\turl = ../../other/deep/lib.git\n",
		"vendor/lib/lib.c": "old",
	})
}

func TestGitRefuses(t *testing.T) {
	f := start(t, gitlabsim.Options{})
	job, payload, _ := f.run(gitlabsim.Spec{})
	address := payload.GitInfo.RepoURL
	tree := newWorkTree(t)
	tree.checkOut(payload.GitInfo)
	refused := func(want string, args ...string) {
		t.Helper()
		if output, err := tree.git(args...); err == nil || !strings.Contains(output, want) {
			t.Errorf("git %s: %v, want a failure with %q:\n%s", args[0], err, want, output)
		}
	}
	refused("could not read Username", "ls-remote", f.URL()+"/drill/app.git")
	refused("Authentication failed", "ls-remote", strings.Replace(address, job.Token(), f.runner.Token, 1))
	refused("not found", "ls-remote", strings.Replace(address, "/app.git", "/other.git", 1))
	refused("403", "push", address, "HEAD:refs/heads/new")
	f.SetOutage(gitlabsim.BadGateway)
	refused("502", "ls-remote", address)
	f.SetOutage(gitlabsim.None)
	job.Abort()
	refused("Authentication failed", "ls-remote", address)
}

func TestGitIgnoresTheUsersSetupAndNeedsOnlyTheBinary(t *testing.T) {
	tree := newWorkTree(t)
	home := t.TempDir()
	check(t, os.WriteFile(filepath.Join(home, ".gitconfig"), []byte("[not a config"), 0o600))
	wrapper := "#!/bin/sh\nGIT_EXEC_PATH='" + home + "' exec '" + tree.binary + "' \"$@\"\n"
	check(t, os.WriteFile(filepath.Join(home, "git"), []byte(wrapper), 0o700))
	t.Setenv("PATH", home)
	t.Setenv("HOME", home)
	t.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(home, ".gitconfig"))
	t.Setenv("GIT_OBJECT_DIRECTORY", filepath.Join(home, "missing", "objects"))

	_, payload, _ := start(t, gitlabsim.Options{}).run(gitlabsim.Spec{})
	tree.checkOut(payload.GitInfo)
	tree.wantFiles(defaultFiles)
}

func TestAddProjectRefuses(t *testing.T) {
	f := start(t, gitlabsim.Options{})
	for name, c := range map[string]struct{ path, file, want string }{
		"a path that is taken":       {"drill/app", "a", "exists already"},
		"a path without a group":     {"app", "a", "not a project path"},
		"a path that leaves its own": {"group/../app", "a", "not a project path"},
		"a file outside the project": {"group/app", "../a", "not a path inside"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := f.AddProject(c.path, map[string]string{c.file: ""})
			wantError(t, err, c.want)
		})
	}
}
