package checkout

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestADamagedFolderIsRepairedOrElseReplaced(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		damage   func(w *workspace) error
		replaced bool
	}{
		"a lock":                  {damage: func(w *workspace) error { return os.WriteFile(w.path(".git/index.lock"), nil, 0o600) }},
		"a FIFO for .gitignore":   {damage: func(w *workspace) error { return syscall.Mkfifo(w.path(".gitignore"), 0o600) }},
		"a read-only folder":      {damage: func(w *workspace) error { return os.Chmod(w.path("src"), 0o500) }},
		"an unreadable .git/refs": {damage: func(w *workspace) error { return os.Chmod(w.path(".git/refs"), 0) }},
		"a corrupt index":         {damage: func(w *workspace) error { return os.WriteFile(w.path(".git/index"), []byte("junk"), 0o600) }, replaced: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t, newOrigin(t, files{"src/main.c": "first"}))
			w.checkOut()
			w.write(files{".git/marker": ""})
			must(t, c.damage(w))
			w.origin.commit(files{"src/main.c": "second"})
			w.checkOut()

			w.expectFiles(files{"src/main.c": "second"})
			if w.has(".git/marker") == c.replaced {
				t.Errorf("the repository was replaced: %t\n%s", !c.replaced, &w.log)
			}
		})
	}
}

func TestACheckoutThatWouldFailAnywhereKeepsTheFolder(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, newOrigin(t, files{"main.c": "first"}))
	w.checkOut()
	w.plan.Source.Refspecs = []string{"+refs/heads/deleted:refs/remotes/origin/deleted"}

	if err := w.tryCheckOut(); err == nil || errors.Is(err, ErrUnavailable) {
		t.Errorf("got %v", err)
	}
	w.expectFiles(files{"main.c": "first"})
}

func TestALinkInThePlaceOfDotGitDoesNotLeadToAnotherRepository(t *testing.T) {
	t.Parallel()
	other := newOrigin(t, files{"other.c": ""})
	w := newWorkspace(t, newOrigin(t, files{"main.c": "first"}))
	w.write(files{"old": ""})
	must(t, os.Symlink(other.dir+"/.git", w.path(".git")))
	w.checkOut()

	w.expectFiles(files{"main.c": "first"})
	if remotes := git(t, other.dir, "remote"); remotes != "" {
		t.Errorf("the other repository now has the remote %s", remotes)
	}
}

func TestAnEarlierJobsCheckoutHookNeverRunsAndItsConfigStaysOnlyIfAllowed(t *testing.T) {
	t.Parallel()
	for _, cleanConfig := range []bool{false, true} {
		w := newWorkspace(t, newOrigin(t, files{"main.c": "first"}))
		w.plan.Source.CleanConfig = cleanConfig
		w.checkOut()
		w.git("config", "earlier.job", "yes")
		w.git("config", "filter.lfs.required", "true")
		w.write(files{".git/hooks/post-checkout": "#!/bin/sh\n: >.git/hook-ran\n", ".git/hooks/pre-push": ""})
		w.checkOut()

		config := w.git("config", "--list")
		if w.has(".git/hook-ran") || strings.Contains(config, "filter.lfs") {
			t.Errorf("clean_git_config=%t: the hook ran, or the LFS filter stayed", cleanConfig)
		}
		if strings.Contains(config, "earlier.job") == cleanConfig || w.has(".git/hooks/pre-push") == cleanConfig {
			t.Errorf("clean_git_config=%t: pre-push is there: %t, and the config is\n%s", cleanConfig, w.has(".git/hooks/pre-push"), config)
		}
	}
}

func TestWipeLeavesAnEmptyFolderAndFollowsNoLink(t *testing.T) {
	t.Parallel()
	outside := t.TempDir()
	files{"kept": ""}.writeTo(t, outside)
	w := newWorkspace(t, origin{})
	w.write(files{"file": "", "tree/read-only/file": ""})
	must(t, os.Symlink(outside, w.path("link")))
	must(t, os.Symlink(outside, w.path("tree/link")))
	must(t, os.Chmod(w.path("tree/read-only"), 0o500))

	for _, name := range []string{"file", "tree", "link", "missing/too"} {
		must(t, Wipe(w.path(name)))
		if entries, err := os.ReadDir(w.path(name)); err != nil || len(entries) > 0 {
			t.Errorf("%s: got %v and %v", name, entries, err)
		}
	}
	if _, err := os.Stat(outside + "/kept"); err != nil {
		t.Error(err)
	}
}
