package jobs

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

var folderCases = []jobCase{
	{"a reused folder follows the strategy and keeps no token", hostOnly, reusedFolder},
	{"a damaged folder heals", withDisk, damagedFolder},
	{"a job whose branch is gone leaves the folder as it was", withDisk, deletedBranch},
	{"no edit in a submodule reaches the next job", withDisk, editedSubmodules},
	{"a link in place of the folder costs its target nothing", hostOnly, linkedFolder},
	{"jobs that check nothing out share a folder side by side", hostOnly, sharedFolder},
	{"FF_ENABLE_JOB_CLEANUP leaves nothing of a job", hostOnly, jobCleanup},
	{"FF_ENABLE_JOB_CLEANUP follows a cancel, and no link", hostOnly, jobCleanupAfterTrouble},
	{"FF_ENABLE_JOB_CLEANUP costs the next job no cache", hostOnly, jobCleanupWithCache},
	{"FF_ENABLE_JOB_CLEANUP comes after the uploads", everywhere, jobCleanupAfterUploads},
	{"the executor's FF_DISABLE_UMASK flag lets only the owner write", inContainers, disabledUmask},
}

// inOneFolder pins a project's jobs to a folder. Otherwise a job that follows another closely may get a second one.
func inOneFolder(pairs ...string) []gitlab.Variable {
	return vars(append(pairs, "GIT_CLONE_PATH", "$CI_BUILDS_DIR/pinned/$CI_PROJECT_NAME")...)
}

func reusedFolder(t *testing.T, r *rig.Rig) {
	project := addProject(r, "jobs/reused", map[string]string{"version": "1", ".gitignore": "ignored"})
	// Each job says what it found, and leaves a mess for the next.
	script := []string{
		`echo "found=$(ls | xargs) version=$(cat version) marked=$(cat .git/mark)"`,
		"echo dir=$PWD", "echo dirty > version; touch ignored untracked; [ ! -d .git ] || echo yes > .git/mark",
	}
	for i, step := range []struct {
		variables []string
		want      string
	}{
		{nil, "found=version version=1 marked="},
		{nil, "found=version version=2 marked=yes"},
		{[]string{"GIT_CLEAN_FLAGS", "-fd"}, "found=ignored version version=2 marked=yes"},
		{[]string{"GIT_STRATEGY", "none"}, "found=ignored untracked version version=dirty marked=yes"},
		{[]string{"GIT_STRATEGY", "clone"}, "found=version version=2 marked="},
		{[]string{"GIT_STRATEGY", "empty"}, "found= version= marked="},
	} {
		if i == 1 {
			must(t, project.Commit(map[string]string{"version": "2"}))
		}
		secret := gitlab.Variable{Key: "KEY_FILE", Value: "a secret in a file", File: true}
		job := r.Enqueue(gitlabsim.Spec{Project: project, Script: script, Variables: append(inOneFolder(step.variables...), secret)})
		dir := printed(t, job.Expect(rig.Want{Lines: []string{step.want}, Lacks: []string{"WARNING"}}), "dir=")
		expectNowhere(t, dir, job.Token())
		if _, err := os.Stat(dir + ".tmp"); err == nil {
			t.Error("the folder of credentials and file variables is still there")
		}
	}
}

func expectNowhere(t *testing.T, dir, secret string) {
	t.Helper()
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		if bytes.Contains(content, []byte(secret)) {
			t.Errorf("%s holds the job's token", path)
		}
		return err
	}))
}

func damagedFolder(_ *testing.T, r *rig.Rig) {
	project := addProject(r, "jobs/damaged", map[string]string{"file": "whole"})
	for _, damage := range []string{
		"touch .git/index.lock .git/shallow.lock .git/config.lock",
		"echo nonsense > .git/HEAD; echo '[' > .git/config",
		"rm -rf .git/objects/*; mkdir -p locked/in; touch locked/in/file; chmod -R a-w locked",
		`cd ..; rm -rf "$CI_PROJECT_DIR"; touch "$CI_PROJECT_DIR"`,
		"rm .git/HEAD; mkfifo .git/HEAD .gitignore .gitattributes",
		"rm .git/config .git/index; mkfifo .git/config .git/index",
		"rm -rf .git; mkfifo .git",
		"true",
	} {
		r.Enqueue(gitlabsim.Spec{
			Project: project, Variables: inOneFolder(),
			Script: []string{`git fsck --no-progress; echo "found=$(ls) $(cat file)"`, damage},
		}).Expect(rig.Want{Lines: []string{"found=file whole"}})
	}
}

func deletedBranch(t *testing.T, r *rig.Rig) {
	spec := gitlabsim.Spec{
		Project:   addProject(r, "jobs/kept", map[string]string{"file": ""}),
		Variables: inOneFolder("GIT_CLEAN_FLAGS", "-ffdx -e target/"),
		Script:    []string{`mkdir -p target; echo "kept=$(ls target) $(cat .git/mark)"; touch target/built; echo clone > .git/mark`},
	}
	gone := spec
	gone.Edit = func(payload *gitlab.Payload) { payload.GitInfo.Refspecs = []string{"refs/heads/deleted"} }

	r.Enqueue(spec).Expect(rig.Want{})
	r.Enqueue(gone).Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.ScriptFailure, Once: []string{"couldn't find remote ref"}})
	// On Docker, each concurrent id has its own folder, and a job keeps its id until it has been removed.
	spec.Script = append(spec.Script, `echo "id=$CI_CONCURRENT_PROJECT_ID"`)
	rig.Eventually(t, "a job in the first one's folder", func() bool {
		lines := r.Enqueue(spec).Expect(rig.Want{}).Lines()
		if slices.Contains(lines, "id=0") && !slices.Contains(lines, "kept=built clone") {
			t.Errorf("the folder was not kept: %q", lines)
		}
		return slices.Contains(lines, "id=0")
	})
}

func editedSubmodules(_ *testing.T, r *rig.Rig) {
	library := addProject(r, "jobs/edited-library", map[string]string{"name": "committed"})
	project := addProject(r, "jobs/edited", nil, gitlabsim.Submodule{Path: "a", Project: library}, gitlabsim.Submodule{Path: "b", Project: library})
	for _, variables := range [][]string{nil, {"GIT_SUBMODULE_UPDATE_FLAGS", "--remote --merge"}, {"GIT_SUBMODULE_PATHS", "a"}} {
		r.Enqueue(gitlabsim.Spec{
			Project: project, Variables: inOneFolder(append(variables, "GIT_SUBMODULE_STRATEGY", "normal")...),
			Script: []string{
				// On Docker, a job with another concurrent id has a new volume, in which a submodule that it leaves out is empty.
				`if [ -n "$GIT_SUBMODULE_PATHS" ] && [ ! -e b/.git ]; then echo committed >b/name; fi`,
				`echo "found=$(cat a/name) $(cat b/name)"`,
				"echo edited | tee a/name b/name",
			},
		}).Expect(rig.Want{Lines: []string{"found=committed committed"}, Lacks: []string{"WARNING"}})
	}
}

func linkedFolder(t *testing.T, r *rig.Rig) {
	outside := t.TempDir()
	precious := filepath.Join(outside, "precious")
	must(t, os.WriteFile(precious, nil, 0o644))
	project := addProject(r, "jobs/linked", map[string]string{"file": ""})
	for _, strategy := range []string{"fetch", "fetch", "clone", "empty", "none"} {
		r.Enqueue(gitlabsim.Spec{Project: project, Variables: inOneFolder("GIT_STRATEGY", strategy), Script: []string{
			`test ! -e precious`,
			`cd /; rm -rf "$CI_PROJECT_DIR" "$CI_PROJECT_DIR.tmp"`,
			`ln -s ` + outside + ` "$CI_PROJECT_DIR"; ln -s ` + outside + ` "$CI_PROJECT_DIR.tmp"`,
		}}).Expect(rig.Want{})
		if found, _ := os.ReadDir(outside); len(found) != 1 || found[0].Name() != "precious" {
			t.Fatalf("after a job with the strategy %s, the folder outside holds %v", strategy, found)
		}
	}
}

func sharedFolder(_ *testing.T, r *rig.Rig) {
	project := addProject(r, "jobs/shared", nil)
	enqueue := func(name string, script ...string) rig.Job {
		own := gitlab.Variable{Key: "OWN", Value: name, File: true}
		return r.Enqueue(gitlabsim.Spec{
			Project: project, Variables: append(inOneFolder("GIT_STRATEGY", "none"), own),
			Script: append(script, `echo "own=$(cat "$OWN")"`),
		})
	}
	first := enqueue("first", "echo waiting", "until [ -e second-is-over ]; do sleep 0.1; done").AwaitLine("waiting")
	enqueue("second").Expect(rig.Want{Lines: []string{"own=second"}})
	enqueue("third", "touch second-is-over").Expect(rig.Want{Lines: []string{"own=third"}})
	first.Expect(rig.Want{Lines: []string{"own=first"}})
}
