package checkout

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

// gitEnv keeps the machine's own git config out of a test, and allows submodules on the local disk.
func gitEnv() []string {
	return []string{
		"PATH=" + os.Getenv("PATH"),
		"GIT_CONFIG_NOSYSTEM=1",
		"GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_PARAMETERS='maintenance.auto=false' 'core.fsync=none'", // only for speed
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com",
		"GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com",
	}
}

// git runs the real git in dir, and returns its output.
func git(t *testing.T, dir string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command("git", args...)
	cmd.Dir = dir
	cmd.Env = gitEnv()
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("git %q: %v\n%s", args, err, &stderr)
	}
	return strings.TrimSpace(string(output))
}

// files holds the content of each file by its name.
type files map[string]string

func (f files) writeTo(t *testing.T, dir string) {
	t.Helper()
	for name, content := range f {
		file := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(file), 0o755))
		must(t, os.WriteFile(file, []byte(content), 0o755))
	}
}

// origin is a repository on the local disk that jobs fetch from.
type origin struct {
	t   *testing.T
	dir string
}

func newOrigin(t *testing.T, content files) origin {
	o := origin{t, t.TempDir()}
	git(t, o.dir, "init", "--quiet", "--template=", "--initial-branch=main")
	o.commit(content)
	return o
}

func (o origin) url() string { return "file://" + o.dir }

func (o origin) head() string { return git(o.t, o.dir, "rev-parse", "HEAD") }

func (o origin) commit(content files) {
	content.writeTo(o.t, o.dir)
	git(o.t, o.dir, "add", "--all")
	git(o.t, o.dir, "commit", "--quiet", "--message=change")
}

// addSubmodule commits the other repository's head at path.
func (o origin) addSubmodule(path string, other origin) {
	git(o.t, o.dir, "config", "--file=.gitmodules", "submodule."+path+".path", path)
	git(o.t, o.dir, "config", "--file=.gitmodules", "submodule."+path+".url", other.url())
	git(o.t, o.dir, "update-index", "--add", "--cacheinfo", "160000,"+other.head()+","+path)
	must(o.t, os.Mkdir(filepath.Join(o.dir, path), 0o755))
	o.commit(nil)
}

// workspace is a project folder that one job after another checks out into.
type workspace struct {
	t      *testing.T
	origin origin
	plan   *job.Plan
	// log is that of the last checkout.
	log strings.Builder
}

func newWorkspace(t *testing.T, from origin) *workspace {
	dir := t.TempDir()
	return &workspace{t: t, origin: from, plan: &job.Plan{
		ProjectDir: filepath.Join(dir, "app"),
		TempDir:    filepath.Join(dir, "app.tmp"),
		Source: job.Source{
			Strategy:   job.Fetch,
			URL:        from.url(),
			Ref:        "main",
			Refspecs:   []string{"+refs/heads/main:refs/remotes/origin/main"},
			Checkout:   true,
			CleanFlags: []string{"-ffdx"},
		},
	}}
}

func (w *workspace) newCheckout() *Checkout {
	w.log.Reset()
	log := joblog.New(&w.log, joblog.Options{})
	return &Checkout{Plan: w.plan, Log: log, StallTimeout: DefaultStallTimeout, Git: Git{
		Dir:        w.plan.ProjectDir,
		ConfigFile: ConfigFile(w.plan),
		Env:        gitEnv(),
		Stdout:     log.Stream(joblog.Commands, joblog.Stdout),
		Stderr:     log.Stream(joblog.Commands, joblog.Stderr),
	}}
}

// tryCheckOut checks out the origin's newest commit.
func (w *workspace) tryCheckOut() error {
	w.plan.Source.SHA = w.origin.head()
	return w.newCheckout().Run(w.t.Context())
}

func (w *workspace) checkOut() {
	w.t.Helper()
	if err := w.tryCheckOut(); err != nil {
		w.t.Fatalf("%v\n%s", err, &w.log)
	}
}

func (w *workspace) path(name string) string { return filepath.Join(w.plan.ProjectDir, name) }

func (w *workspace) write(content files) { content.writeTo(w.t, w.plan.ProjectDir) }

func (w *workspace) has(name string) bool {
	_, err := os.Lstat(w.path(name))
	return err == nil
}

func (w *workspace) git(args ...string) string {
	w.t.Helper()
	return git(w.t, w.plan.ProjectDir, args...)
}

// expectFiles compares the work tree, apart from git's own files.
func (w *workspace) expectFiles(want files) {
	w.t.Helper()
	got := files{}
	tree := os.DirFS(w.plan.ProjectDir)
	must(w.t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && entry.Name() == ".git":
			return fs.SkipDir
		case entry.IsDir(), strings.HasPrefix(entry.Name(), ".git"):
			return nil
		}
		content, err := fs.ReadFile(tree, name)
		got[name] = string(content)
		return err
	}))
	if diff := cmp.Diff(want, got); diff != "" {
		w.t.Errorf("files (-want +got):\n%s\n%s", diff, &w.log)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
