package manager

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

func withProfile(t *testing.T, profile string) *bench {
	b := newBench(t)
	must(t, os.WriteFile(filepath.Join(b.Dir, ".bash_profile"), []byte(profile+"\n"), 0o644))
	b.Start(rig.Config{})
	return b
}

func TestNoProfileMakesAFailingScriptPass(t *testing.T) {
	t.Parallel()
	ran := rig.Want{State: gitlab.Failed, Reason: gitlab.ScriptFailure, ExitCode: 3, Lines: []string{"ran"}}
	neverRan := rig.Want{State: gitlab.Failed, Reason: gitlab.SystemFailure, Once: []string{"~/.bash_profile"}}
	for profile, want := range map[string]rig.Want{
		"exec bash":                             ran,
		"exec sh":                               ran,
		"exec 3>/dev/null; echo >&3; exec 3>&-": ran,
		"exec 8>/dev/null 9>&8":                 ran,
		"set -eu; trap 'exit 0' EXIT":           ran,
		"read -r line || :":                     ran,
		"exit":                                  neverRan,
		"exec true":                             neverRan,
		"exec bash </dev/null":                  neverRan,
	} {
		t.Run(profile, func(t *testing.T) { withProfile(t, profile).Script("echo ran; exit 3").Expect(want) })
	}
}

func TestArtifactPathsSeeTheProfilesVariables(t *testing.T) {
	got := withProfile(t, "export REPORT=README.md").Enqueue(gitlabsim.Spec{
		Script: []string{"true"}, Artifacts: []gitlab.Artifact{{Paths: []string{"${REPORT:-nothing}"}, Type: "codequality", Format: "raw"}},
	}).Expect(rig.Want{})
	if report := string(got.Artifacts["codequality"]); report != "hello\n" {
		t.Errorf("the report holds %q", report)
	}
}

func TestTheCheckoutHasTheProfilesPathAndUmask(t *testing.T) {
	git, err := exec.LookPath("git")
	must(t, err)
	b := withProfile(t, `PATH=$HOME/tools:$PATH; umask 007`)
	must(t, os.Mkdir(filepath.Join(b.Dir, "tools"), 0o755))
	wrapper := "#!/bin/sh\necho \"$*\" >>\"$HOME/calls\"\nexec " + git + " \"$@\"\n"
	must(t, os.WriteFile(filepath.Join(b.Dir, "tools", "git"), []byte(wrapper), 0o755))
	b.Script(`grep -q " fetch " ~/calls`, `echo "modes=$(ls -ld . README.md | cut -c1-10 | xargs)"`).
		Expect(rig.Want{Lines: []string{"modes=drwxrwx--- -rw-rw----"}})
}
