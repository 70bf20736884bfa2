package jobs

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

const cleanupFlag = "FF_ENABLE_JOB_CLEANUP"

// filesIn returns "name=content" for each file in a project folder and its submodule, but for git's own. It is nil if the folder has gone.
func filesIn(t *testing.T, dir string) []string {
	t.Helper()
	if _, err := os.Lstat(dir); err != nil {
		return nil
	}
	files := []string{}
	for _, pattern := range []string{"[^.]*", "*/[^.]*"} {
		paths, err := filepath.Glob(filepath.Join(dir, pattern))
		must(t, err)
		for _, path := range paths {
			name, _ := filepath.Rel(dir, path)
			if content, err := os.ReadFile(path); err == nil && name[0] != '.' {
				files = append(files, name+"="+string(content))
			}
		}
	}
	slices.Sort(files)
	return files
}

func jobCleanup(t *testing.T, r *rig.Rig) {
	library := addProject(r, "jobs/cleaned-library", map[string]string{"file": "committed"})
	project := addProject(r, "jobs/cleaned", map[string]string{"file": "committed"}, gitlabsim.Submodule{Path: "lib", Project: library})
	committed := []string{"file=committed", "lib/file=committed"}
	left := []string{"file=left", "lib/file=left", "lib/new=left", "new=left"}
	for _, step := range []struct{ variables, want []string }{
		{nil, committed},
		{[]string{"GIT_CLEAN_FLAGS", "none"}, slices.Concat(committed, left[2:])},
		{[]string{"GIT_STRATEGY", "none"}, left},
		{[]string{"GIT_STRATEGY", "clone"}, nil},
		{[]string{"GIT_STRATEGY", "empty"}, nil},
	} {
		got := r.Enqueue(gitlabsim.Spec{
			Project: project, Variables: inOneFolder(append(step.variables, cleanupFlag, "true", "GIT_SUBMODULE_STRATEGY", "normal")...),
			Script: []string{"echo dir=$PWD", "mkdir -p lib; printf left | tee file new lib/file lib/new", "exit 3"},
		}).Expect(rig.Want{State: gitlab.Failed, ExitCode: 3, Lacks: []string{"WARNING"}})
		if diff := cmp.Diff(step.want, filesIn(t, printed(t, got, "dir="))); diff != "" {
			t.Errorf("after a job with %q (-want +got):\n%s", step.variables, diff)
		}
	}
}

func jobCleanupAfterTrouble(t *testing.T, r *rig.Rig) {
	project := addProject(r, "jobs/cleaned-late", map[string]string{"file": "committed"})
	enqueue := func(variables []string, script ...string) rig.Job {
		return r.Enqueue(gitlabsim.Spec{Project: project, Variables: inOneFolder(append(variables, cleanupFlag, "true")...), Script: script})
	}
	job := enqueue(nil, "echo dir=$PWD", "mkdir locked; touch locked/new .git/index.lock; chmod a-w locked; echo edited > file", "echo started", "sleep 600")
	dir := printed(t, job.AwaitLine("started").Snapshot(), "dir=")
	job.Abort()
	rig.Eventually(t, "the folder to be cleaned", func() bool { return slices.Equal(filesIn(t, dir), []string{"file=committed"}) })

	enqueue([]string{"GIT_STRATEGY", "clone"}, "true").Expect(rig.Want{})
	enqueue([]string{"GIT_CLEAN_FLAGS", "--nonsense"}, "true").Expect(rig.Want{Once: []string{"could not be cleaned up: git clean", "unknown option"}})

	outside := t.TempDir()
	must(t, os.WriteFile(filepath.Join(outside, "precious"), nil, 0o644))
	enqueue(nil, `cd /; rm -rf "$CI_PROJECT_DIR"; ln -s `+outside+` "$CI_PROJECT_DIR"`).Expect(rig.Want{Once: []string{"could not be cleaned up", "with a link"}})
	if found, _ := os.ReadDir(outside); len(found) != 1 || found[0].Name() != "precious" {
		t.Errorf("the folder outside holds %v", found)
	}
}

func jobCleanupWithCache(_ *testing.T, r *rig.Rig) {
	spec := gitlabsim.Spec{
		Project: addProject(r, "jobs/cleaned-cache", map[string]string{"file": ""}), Variables: inOneFolder(cleanupFlag, "true"),
		Script: []string{`mkdir -p deps; printf x >> deps/runs; echo "runs=$(cat deps/runs)"`},
		Cache:  []gitlab.Cache{{Key: "deps", Paths: []string{"deps"}}},
	}
	for _, want := range []string{"runs=x", "runs=xx", "runs=xxx"} {
		r.Enqueue(spec).Expect(rig.Want{Lines: []string{want}, Lacks: []string{"WARNING"}})
	}
}

func jobCleanupAfterUploads(t *testing.T, r *rig.Rig) {
	project := addProject(r, "jobs/cleaned-last", map[string]string{"file": ""})
	spec := gitlabsim.Spec{
		Project: project, Variables: inOneFolder(cleanupFlag, "true"),
		Script: []string{"printf built > app-1.2"}, Artifacts: []gitlab.Artifact{{Paths: []string{"app-*"}}},
	}
	got := r.Enqueue(spec).Expect(rig.Want{Lines: []string{"Cleaning up the project folder"}, Lacks: []string{"WARNING", "Removing"}})
	expectArchive(t, got, map[string]string{"app-1.2": "built"})

	// This job cleans nothing itself, in case it gets the same folder.
	r.Enqueue(gitlabsim.Spec{
		Project: project, Variables: inOneFolder("GIT_CLEAN_FLAGS", "none", cleanupFlag, "maybe"), Script: []string{`echo "found=$(ls)"`},
	}).Expect(rig.Want{Lines: []string{"found=file"}, Once: []string{cleanupFlag}, Lacks: []string{"Cleaning up"}})
}
