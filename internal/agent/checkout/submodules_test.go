package checkout

import (
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/job"
)

func TestWhichSubmodulesAreCheckedOut(t *testing.T) {
	t.Parallel()
	lib := newOrigin(t, files{"lib.c": ""})
	lib.addSubmodule("nested", newOrigin(t, files{"nested.c": ""}))
	app := newOrigin(t, files{"main.c": ""})
	app.addSubmodule("lib", lib)
	app.addSubmodule("docs", newOrigin(t, files{"index.md": ""}))

	for name, c := range map[string]struct {
		submodules job.Submodules
		want       files
	}{
		"none":   {job.Submodules{}, files{"main.c": ""}},
		"normal": {job.Submodules{Enabled: true}, files{"main.c": "", "lib/lib.c": "", "docs/index.md": ""}},
		"recursive, with paths": {
			job.Submodules{Enabled: true, Recursive: true, Paths: []string{":(exclude)docs"}},
			files{"main.c": "", "lib/lib.c": "", "lib/nested/nested.c": ""},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t, origin{t, app.dir})
			w.plan.Source.Submodules = c.submodules
			w.checkOut()
			w.expectFiles(c.want)
		})
	}
}

func TestAReusedSubmoduleLosesAnEarlierJobsEditsAndConfig(t *testing.T) {
	t.Parallel()
	app := newOrigin(t, files{"main.c": ""})
	app.addSubmodule("lib", newOrigin(t, files{"lib.c": "committed"}))
	w := newWorkspace(t, app)
	w.plan.Source.Submodules.Enabled = true
	w.plan.Source.CleanConfig = true
	w.checkOut()
	w.write(files{"lib/lib.c": "edited", "lib/lib.o": "", ".git/modules/lib/marker": ""})
	w.git("-C", "lib", "config", "earlier.job", "yes")
	w.checkOut()

	w.expectFiles(files{"main.c": "", "lib/lib.c": "committed"})
	if config := w.git("-C", "lib", "config", "--list"); strings.Contains(config, "earlier.job") || !w.has(".git/modules/lib/marker") {
		t.Errorf("the submodule was cloned again, or kept its config:\n%s", config)
	}
}

func TestAShallowSubmoduleCanFollowABranchThatIsNotItsDefault(t *testing.T) {
	t.Parallel()
	lib := newOrigin(t, files{"lib.c": "main"})
	app := newOrigin(t, files{".gitmodules": "[submodule \"lib\"]\n\tbranch = stable\n"})
	app.addSubmodule("lib", lib)
	git(t, lib.dir, "checkout", "--quiet", "-b", "stable")
	lib.commit(files{"lib.c": "stable"})
	git(t, lib.dir, "checkout", "--quiet", "main")

	w := newWorkspace(t, app)
	w.plan.Source.Submodules = job.Submodules{Enabled: true, Depth: 1, UpdateFlags: []string{"--remote"}}
	w.checkOut()
	w.expectFiles(files{"lib/lib.c": "stable"})
}
