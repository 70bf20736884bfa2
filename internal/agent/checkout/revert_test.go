package checkout

import (
	"os"
	"testing"

	"github.com/berth-ci/berth/internal/job"
)

func TestRevertLeavesOnlyWhatIsCommitted(t *testing.T) {
	t.Parallel()
	lib := newOrigin(t, files{"lib.c": "committed"})
	lib.addSubmodule("nested", newOrigin(t, files{"nested.c": "committed"}))
	app := newOrigin(t, files{"main.c": "committed", ".gitignore": ""})
	app.addSubmodule("lib", lib)
	w := newWorkspace(t, app)
	w.plan.Source.Submodules = job.Submodules{Enabled: true, Recursive: true}
	w.plan.Source.CleanFlags = []string{"-ffd", "-e", "kept"}
	w.plan.Source.CleanConfig = true
	w.checkOut()

	w.write(files{"main.c": "", "staged": "", "lib/lib.c": "", "lib/nested/nested.c": "", "lib/nested/new": "", "kept": "", ".gitignore": "hidden", "hidden": ""})
	w.git("add", "staged")
	w.write(files{".git/index.lock": "", ".git/config": "["})
	must(t, os.RemoveAll(w.plan.TempDir))
	must(t, w.newCheckout().Revert(t.Context()))

	want := files{"main.c": "committed", "lib/lib.c": "committed", "lib/nested/nested.c": "committed", "kept": ""}
	w.expectFiles(want)
	if w.log.Len() > 0 {
		t.Errorf("the log has %q", &w.log)
	}
	w.checkOut()
	w.expectFiles(want)
}

func TestRevertEmptiesAFolderWhoseRepositoryHasGone(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, newOrigin(t, files{"main.c": ""}))
	w.checkOut()
	must(t, os.RemoveAll(w.path(".git")))
	must(t, w.newCheckout().Revert(t.Context()))
	w.expectFiles(files{})
}
