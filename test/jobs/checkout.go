package jobs

import (
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

var checkoutCases = []jobCase{
	{"a shallow checkout lets the job fetch more", everywhere, shallowCheckout},
	{"submodules are checked out recursively", everywhere, submodules},
	{"hooks run in order and share their exports", everywhere, hooks},
	{"a hook that exits with 0 skips the checkout", everywhere, exitingHook},
	{"a failed checkout skips the scripts", everywhere, failedCheckout},
	{"LFS files are fetched, in submodules too", everywhere, largeFiles},
	{"the GIT_ variables steer the checkout", everywhere, gitVariables},
	{"GIT_FETCH_EXTRA_FLAGS may hold a refspec", everywhere, extraRefspec},
	{"a shallow submodule follows its branch with --remote", everywhere, remoteSubmodule},
	{"an exclusion that names no submodule is refused", everywhere, emptyExclusion},
	{"a hook's git template, umask and unset reach the checkout", everywhere, hookState},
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
			"git config submodule.unwanted.url",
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

func exitingHook(_ *testing.T, r *rig.Rig) {
	r.Enqueue(gitlabsim.Spec{
		Project: addProject(r, "jobs/exiting-hook", map[string]string{"committed": ""}),
		Edit:    withHookBefore(`touch "$CI_PROJECT_DIR/own"`, "exit 0"),
		Script:  []string{`echo "found=$(ls)"`},
	}).Expect(rig.Want{Lines: []string{"found=own"}, Once: []string{"Skipping the checkout"}})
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

func largeFiles(t *testing.T, r *rig.Rig) {
	withLFS := func(path, content string, submodules ...gitlabsim.Submodule) *gitlabsim.Project {
		project := addProject(r, path, map[string]string{".gitattributes": "*.bin filter=lfs -text\n"}, submodules...)
		pointer, err := project.StoreLFS(content)
		must(t, err)
		must(t, project.Commit(map[string]string{"large.bin": pointer}))
		return project
	}
	project := withLFS("jobs/lfs", "outer content\n", gitlabsim.Submodule{Path: "inner", Project: withLFS("jobs/lfs-inner", "inner content\n")})
	spec := gitlabsim.Spec{Project: project, Variables: inOneFolder("GIT_SUBMODULE_STRATEGY", "normal"), Script: []string{
		"cat large.bin inner/large.bin",
		// A filter or a hook of git-lfs would break git in an image that lacks it.
		`for dir in . inner; do echo "$dir: filter=$(git -C $dir config --local filter.lfs.process)"; done`,
		`echo "hooks=$(find .git -path '*/hooks/*' ! -name '*.sample')"`,
		"touch large.bin inner/large.bin; git status --short >/dev/null",
	}}
	want := rig.Want{Lines: []string{"outer content", "inner content", ".: filter=", "inner: filter="}, Lacks: []string{"WARNING"}}
	if got := r.Enqueue(spec).Expect(want); printed(t, got, "hooks=") != "" {
		t.Errorf("git-lfs has left its hooks:\n%s", got.Text())
	}
	r.Enqueue(spec).Expect(want) // it may find the first job's folder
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
	r.Enqueue(gitlabsim.Spec{
		Project: project, Variables: vars("GET_SOURCES_ATTEMPTS", "2"), Script: []string{"ls"},
		Edit: withHookBefore(`cd "$RUNNER_TEMP_PROJECT_DIR"; [ -e tried ] || { : >tried; exit 1; }`),
	}).Expect(rig.Want{Lines: []string{"file"}, Once: []string{"Attempt 2 of 2"}})
}

func withHookBefore(script ...string) func(*gitlab.Payload) {
	return func(payload *gitlab.Payload) {
		payload.Hooks = []gitlab.Step{{Name: "pre_get_sources_script", Script: script}}
	}
}

func extraRefspec(t *testing.T, r *rig.Rig) {
	project := addProject(r, "jobs/refspec", map[string]string{"version": "1"})
	must(t, project.Branch("other"))
	must(t, project.Commit(map[string]string{"version": "2"}))
	r.Enqueue(gitlabsim.Spec{
		Project: project, Variables: vars("GIT_FETCH_EXTRA_FLAGS", "+refs/heads/*:refs/remotes/origin/* --prune"),
		Script: []string{`echo "here=$(cat version) other=$(git show origin/other:version)"`},
	}).Expect(rig.Want{Lines: []string{"here=2 other=1"}})
}

func remoteSubmodule(t *testing.T, r *rig.Rig) {
	library := addProject(r, "jobs/library", map[string]string{"name": "pinned"})
	project := addProject(r, "jobs/follower",
		map[string]string{".gitmodules": "[submodule \"lib\"]\npath = lib\nurl = ../library.git\nbranch = dev\n"},
		gitlabsim.Submodule{Path: "lib", Project: library})
	for _, name := range []string{"dev-1", "dev-2"} { // the second job may find the first one's folder
		must(t, library.Commit(map[string]string{"name": name}))
		must(t, library.Branch("dev"))
		must(t, library.Commit(map[string]string{"name": "main"}))
		r.Enqueue(gitlabsim.Spec{
			Project: project, Variables: inOneFolder("GIT_SUBMODULE_STRATEGY", "normal", "GIT_SUBMODULE_UPDATE_FLAGS", "--remote"),
			Script: []string{`echo "library=$(cat lib/name)"`},
		}).Expect(rig.Want{Lines: []string{"library=" + name}, Lacks: []string{"WARNING"}})
	}
}

func emptyExclusion(_ *testing.T, r *rig.Rig) {
	r.Enqueue(gitlabsim.Spec{
		Variables: vars("GIT_SUBMODULE_STRATEGY", "normal", "GIT_SUBMODULE_PATHS", ":(exclude) a"), Script: []string{"true"},
	}).Expect(rig.Want{State: gitlab.Failed, Once: []string{"GIT_SUBMODULE_PATHS: invalid submodule pathspec"}})
}

func hookState(t *testing.T, r *rig.Rig) {
	// Only the other project's LFS store has the content.
	store := addProject(r, "jobs/lfs-store", nil)
	pointer, err := store.StoreLFS("from the other store\n")
	must(t, err)
	project := addProject(r, "jobs/templated", map[string]string{".gitattributes": "*.bin filter=lfs -text\n", "large.bin": pointer, "file": ""})
	spec := gitlabsim.Spec{
		Project: project, Variables: inOneFolder("GIT_INDEX_FILE", "/nowhere/index"),
		Edit: withHookBefore(
			`git config --file "$RUNNER_TEMP_PROJECT_DIR/git-template/config" lfs.url "$CI_SERVER_URL/jobs/lfs-store.git/info/lfs"`,
			"umask 027", "unset GIT_INDEX_FILE", "set -o noclobber"),
		Script: []string{"cat large.bin", `echo "mode=$(ls -l file | cut -c1-10)"`, "rm -rf large.bin .git/lfs; git config --unset lfs.url || :"},
	}
	for range 2 { // the second job may find the first one's folder
		r.Enqueue(spec).Expect(rig.Want{Lines: []string{"from the other store", "mode=-rw-r-----"}, Lacks: []string{"WARNING"}})
	}
}
