package checkout

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/job"
)

func TestTheJobsCommitIsCheckedOutEvenIfItsBranchHasMovedOn(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, newOrigin(t, files{"main.c": "first"}))
	w.plan.Source.SHA = w.origin.head()
	w.origin.commit(files{"main.c": "second"})
	must(t, w.newCheckout().Run(t.Context()))

	w.expectFiles(files{"main.c": "first"})
	if head := w.git("rev-parse", "--symbolic-full-name", "HEAD"); head != "HEAD" {
		t.Errorf("HEAD is %s, want it detached", head)
	}
}

func TestAShallowFolderGetsItsHistoryWhenAJobSetsNoDepth(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, newOrigin(t, files{"main.c": "first"}))
	w.origin.commit(files{"main.c": "second"})
	for _, c := range []struct {
		depth   int
		commits string
	}{{1, "1"}, {0, "2"}} {
		w.plan.Source.Depth = c.depth
		w.checkOut()
		if got := w.git("rev-list", "--count", "HEAD"); got != c.commits {
			t.Errorf("depth %d: got %s commits, want %s", c.depth, got, c.commits)
		}
	}
}

func TestWithoutGitCheckoutTheCommitIsOnlyFetched(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, newOrigin(t, files{"main.c": "first"}))
	w.plan.Source.Checkout = false
	w.checkOut()

	w.expectFiles(files{})
	if got := w.git("show", "origin/main:main.c"); got != "first" {
		t.Errorf("got %q", got)
	}
}

func TestWhatAnEarlierJobLeftStaysOnlyAsTheStrategyAndCleanFlagsAllow(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		strategy        job.Strategy
		cleanFlags      []string
		want            files
		keepsRepository bool
	}{
		"clone":            {job.Clone, nil, files{"main.c": "second"}, false},
		"fetch":            {job.Fetch, []string{"-ffdx"}, files{"main.c": "second"}, true},
		"fetch, excluding": {job.Fetch, []string{"-ffdx", "-e", "deps"}, files{"main.c": "second", "deps/lib": "kept"}, true},
		"fetch, no clean":  {job.Fetch, nil, files{"main.c": "second", "deps/lib": "kept", "main.o": "built"}, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t, newOrigin(t, files{"main.c": "first"}))
			w.plan.Source.Strategy = c.strategy
			w.plan.Source.CleanFlags = c.cleanFlags
			w.checkOut()
			w.write(files{"main.c": "edited", "main.o": "built", "deps/lib": "kept", ".git/marker": ""})
			w.origin.commit(files{"main.c": "second"})
			w.checkOut()

			w.expectFiles(c.want)
			if w.has(".git/marker") != c.keepsRepository {
				t.Errorf("the repository was kept: %t", !c.keepsRepository)
			}
		})
	}
}

func TestTheTemplatesConfigAppliesToAReusedRepository(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, newOrigin(t, files{"main.c": "first"}))
	w.checkOut()
	files{"git-template/config": "[from]\n\thook = yes\n"}.writeTo(t, w.plan.TempDir)
	w.checkOut()

	if got := w.git("config", "from.hook"); got != "yes" {
		t.Errorf("got %q", got)
	}
}

func TestUntrackedFilesIncludeIgnoredOnes(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, newOrigin(t, files{"main.c": "first", ".gitignore": "*.o\n"}))
	w.checkOut()
	w.write(files{"main.o": "", "new\nline": ""})

	got, err := w.newCheckout().Git.Untracked(t.Context())
	if want := []string{"main.o", "new\nline"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func TestAMissingGitIsNamed(t *testing.T) {
	w := newWorkspace(t, origin{})
	work := w.newCheckout()
	work.Git.Env = nil
	t.Setenv("PATH", t.TempDir())
	if err := work.Run(t.Context()); !errors.Is(err, ErrNoGit) {
		t.Errorf("got %v", err)
	}
}

func TestGitGivesTheLoginOnlyToGitLabAndKeepsItOutOfTheRepository(t *testing.T) {
	t.Parallel()
	const password = `it's a "$secret\`
	w := newWorkspace(t, newOrigin(t, files{"main.c": "first"}))
	w.plan.TempDir += ` with 'quotes"`
	w.plan.Source.Servers = []string{"https://gitlab.example.com"}
	w.plan.Source.Username = "gitlab-ci-token"
	w.plan.Source.Password = password
	w.checkOut()

	for host, want := range map[string]bool{"gitlab.example.com": true, "other.example.com": false} {
		lookup := exec.Command("git", "credential", "fill") // it asks only the helpers, and calls no server
		lookup.Dir = w.plan.ProjectDir
		lookup.Env = append(gitEnv(), "GIT_TERMINAL_PROMPT=0")
		lookup.Stdin = strings.NewReader("url=https://" + host + "/group/app.git\n")
		output, _ := lookup.CombinedOutput()
		if strings.Contains(string(output), "password="+password+"\n") != want {
			t.Errorf("%s gets %q", host, output)
		}
	}
	if config := w.git("config", "--list"); strings.Contains(config, "secret") {
		t.Errorf("the config holds the password:\n%s", config)
	}
}

func TestGitTrustsTheRunnersCABesideItsOwn(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, newOrigin(t, files{"main.c": "first"}))
	w.plan.GitLab.CA = "the runner's CA"
	w.plan.GitLab.Cert = "a client certificate"
	w.plan.Source.Servers = []string{"https://gitlab.example.com"}
	w.plan.Source.SHA = w.origin.head()
	ownCA := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(ownCA, []byte("the image's CA"), 0o600))
	work := w.newCheckout()
	work.Git.Env = append(work.Git.Env, "SSL_CERT_FILE="+ownCA)
	must(t, work.Run(t.Context()))

	setting := func(key string) string {
		return w.git("config", "--get-urlmatch", key, "https://gitlab.example.com/app.git")
	}
	bundle, err := os.ReadFile(setting("http.sslCAInfo"))
	must(t, err)
	if !strings.Contains(string(bundle), "the runner's CA") || !strings.Contains(string(bundle), "the image's CA") {
		t.Error("git's bundle lacks one of the two")
	}
	if got, want := setting("http.sslCert"), filepath.Join(w.plan.TempDir, job.CertFile); got != want {
		t.Errorf("the client certificate is %q, want %q", got, want)
	}
}

func TestLFSFilesAreFetchedOnlyIfAskedForAndLeaveNoFilterBehind(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("git-lfs"); err != nil {
		t.Skip("git-lfs is not installed")
	}
	// The id is the SHA-256 of "large".
	const id = "d35c416a85b807e9b5384915d6ebb4a9f7352713efd89857b45a242f473728a9"
	const pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:" + id + "\nsize 5\n"
	w := newWorkspace(t, newOrigin(t, files{
		".gitattributes":               "*.bin filter=lfs\n",
		"model.bin":                    pointer,
		".git/lfs/objects/d3/5c/" + id: "large",
	}))
	w.checkOut()
	w.expectFiles(files{"model.bin": pointer})

	w.plan.Source.LFS = true
	w.checkOut()
	w.expectFiles(files{"model.bin": "large"})
	if strings.Contains(w.git("config", "--list"), "filter.lfs") || w.has(".git/hooks/post-checkout") {
		t.Error("git would now fail in an image that lacks git-lfs")
	}
}
