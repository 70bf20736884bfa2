package jobs

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

var checkoutCases = []jobCase{
	{"a shallow checkout lets the job fetch more", everywhere, shallowCheckout},
	{"submodules are checked out recursively", everywhere, submodules},
	{"hooks run in order and share their exports", everywhere, hooks},
	{"a failed checkout skips the scripts", everywhere, failedCheckout},
	{"a reused folder follows the strategy and keeps no token", hostOnly, reusedFolder},
	{"a damaged folder heals", withDisk, damagedFolder},
	{"LFS files are fetched, in submodules too", everywhere, largeFiles},
	{"the GIT_ variables steer the checkout", everywhere, gitVariables},
}

func depth(commits int) func(*gitlab.Payload) {
	return func(payload *gitlab.Payload) { payload.GitInfo.Depth = commits }
}

func shallowCheckout(t *testing.T, r *rig.Rig) {
	project := addProject(r, "jobs/shallow", map[string]string{"version": "1", "gone": ""})
	must(t, project.Commit(map[string]string{"version": "2"}, "gone"))
	must(t, project.Commit(map[string]string{"version": "3", "with space/é": "text"}))
	r.Enqueue(gitlabsim.Spec{Project: project, Edit: depth(2), Script: []string{
		`test "$PWD" = "$CI_PROJECT_DIR"`,
		`echo "head=$(git rev-parse HEAD) branch=$(git branch --show-current)"`,
		`echo "files=$(cat version) $(cat 'with space/é') changes=$(git status --porcelain)"; test ! -e gone`,
		`echo "origin=$(git config remote.origin.url)"`,
		`echo "shallow=$(git rev-list --count HEAD)"`,
		`git fetch --quiet --unshallow`,
		`echo "whole=$(git rev-list --count origin/main)"`,
	}}).Expect(rig.Want{Lines: []string{
		"head=" + project.SHA + " branch=", "files=3 text changes=", "origin=" + r.GitLab.URL() + "/jobs/shallow.git", "shallow=2", "whole=3",
	}})
}

func submodules(_ *testing.T, r *rig.Rig) {
	inner := addProject(r, "jobs/inner", map[string]string{"name": "inner"})
	middle := addProject(r, "other/middle", map[string]string{"name": "middle"}, gitlabsim.Submodule{Path: "inner", Project: inner})
	outer := addProject(r, "jobs/outer", nil,
		gitlabsim.Submodule{Path: "lib/middle", Project: middle}, gitlabsim.Submodule{Path: "unwanted", Project: inner})
	r.Enqueue(gitlabsim.Spec{
		Project: outer, Variables: vars("GIT_SUBMODULE_STRATEGY", "recursive", "GIT_SUBMODULE_PATHS", ":(exclude)unwanted"),
		Script: []string{
			`echo "found=$(cat lib/middle/name) $(cat lib/middle/inner/name) unwanted=$(ls unwanted)"`,
			"git -C lib/middle/inner fetch --quiet",
		},
	}).Expect(rig.Want{Lines: []string{"found=middle inner unwanted="}})
}

func hooks(t *testing.T, r *rig.Rig) {
	got := r.Enqueue(gitlabsim.Spec{
		Project: addProject(r, "jobs/hooks", map[string]string{"file": "content"}),
		Edit: func(payload *gitlab.Payload) {
			payload.Hooks = []gitlab.Step{
				{Name: "pre_get_sources_script", Script: []string{
					`export HOOK_ORDER="$HOOK_ORDER job" GIT_TRACE="$RUNNER_TEMP_PROJECT_DIR/trace"`,
					`echo "before=$(ls)"; echo KEPT=yes >> "$GITLAB_ENV"`,
				}},
				{Name: "post_get_sources_script", Script: []string{`echo "after=$(cat file) order=$HOOK_ORDER"`}},
			}
		},
		Script: []string{`grep -q "git fetch" "$RUNNER_TEMP_PROJECT_DIR/trace"`, `echo "script=$KEPT order=$HOOK_ORDER"`},
	}).Expect(rig.Want{})
	expectOrder(t, got, "before=", "after=content order=config job", "script=yes order=")
}

func failedCheckout(t *testing.T, r *rig.Rig) {
	spec := gitlabsim.Spec{
		Project: addProject(r, "jobs/failing", map[string]string{"file": ""}),
		Script:  []string{"echo unreachable"}, AfterScript: []string{"echo unreachable"},
	}
	missing, hooked := spec, spec
	missing.Edit = func(payload *gitlab.Payload) { payload.GitInfo.Refspecs = []string{"refs/heads/deleted"} }
	hooked.Edit = func(payload *gitlab.Payload) {
		payload.Hooks = []gitlab.Step{{Name: "post_get_sources_script", Script: []string{"echo $CI_JOB_NAME > why", "exit 9"}}}
	}
	hooked.Artifacts = []gitlab.Artifact{{Paths: []string{"why"}, When: gitlab.OnFailure}}

	want := rig.Want{State: gitlab.Failed, Reason: gitlab.ScriptFailure, Lacks: []string{"unreachable"}}
	want.Once = []string{"couldn't find remote ref refs/heads/deleted", "Job failed: git fetch"}
	r.Enqueue(missing).Expect(want)
	want.Once, want.ExitCode = []string{"Job failed: exit code 9"}, 9
	expectArchive(t, r.Enqueue(hooked).Expect(want), map[string]string{"why": "job\n"})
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
		"true",
	} {
		r.Enqueue(gitlabsim.Spec{
			Project: project, Variables: inOneFolder(),
			Script: []string{`git fsck --no-progress; echo "found=$(ls) $(cat file)"`, damage},
		}).Expect(rig.Want{Lines: []string{"found=file whole"}})
	}
}

func largeFiles(t *testing.T, r *rig.Rig) {
	withLFS := func(path, content string, submodules ...gitlabsim.Submodule) *gitlabsim.Project {
		project := addProject(r, path, map[string]string{".gitattributes": "*.bin filter=lfs -text\n"}, submodules...)
		pointer, err := project.StoreLFS(content)
		must(t, err)
		must(t, project.Commit(map[string]string{"large.bin": pointer}))
		return project
	}
	project := withLFS("jobs/lfs", "outer content\n", gitlabsim.Submodule{Path: "inner", Project: withLFS("jobs/lfs-inner", "inner content\n")})
	r.Enqueue(gitlabsim.Spec{Project: project, Variables: vars("GIT_SUBMODULE_STRATEGY", "normal"), Script: []string{"cat large.bin inner/large.bin"}}).
		Expect(rig.Want{Lines: []string{"outer content", "inner content"}, Lacks: []string{"WARNING"}})
	r.Enqueue(gitlabsim.Spec{Project: project, Variables: vars("GIT_LFS_SKIP_SMUDGE", "1", "GIT_STRATEGY", "clone"), Script: []string{"cat large.bin"}}).
		Expect(rig.Want{Lines: []string{"size 14"}})
}

func gitVariables(t *testing.T, r *rig.Rig) {
	project := addProject(r, "jobs/variables", map[string]string{"file": ""})
	got := r.Enqueue(gitlabsim.Spec{
		Project: project, Variables: vars("GIT_CHECKOUT", "false", "GIT_FETCH_EXTRA_FLAGS", "--verbose", "GIT_CLONE_PATH", "$CI_BUILDS_DIR/go/src/app"),
		Script: []string{`echo "dir=${PWD#$CI_BUILDS_DIR} files=$(ls) kind=$(git cat-file -t $CI_COMMIT_SHA)"`},
	}).Expect(rig.Want{Lines: []string{"dir=/go/src/app files= kind=commit"}})
	printed(t, got, "From ")

	// The hook spoils the first attempt only.
	r.Enqueue(gitlabsim.Spec{Project: project, Variables: vars("GET_SOURCES_ATTEMPTS", "2"), Script: []string{"ls"}, Edit: func(payload *gitlab.Payload) {
		payload.Hooks = []gitlab.Step{{Name: "pre_get_sources_script", Script: []string{`cd "$RUNNER_TEMP_PROJECT_DIR"; [ -e tried ] || { : >tried; exit 1; }`}}}
	}}).Expect(rig.Want{Lines: []string{"file"}, Once: []string{"Attempt 2 of 2"}})
}
