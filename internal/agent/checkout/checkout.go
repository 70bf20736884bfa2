// Package checkout fills a job's project folder, with the real git.
package checkout

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

// Checkout is one job's checkout.
type Checkout struct {
	Plan *job.Plan
	Git  Git
	Log  *joblog.Log
}

// Run brings the folder to the job's commit. A reused folder that git cannot work with is replaced.
func (c *Checkout) Run(ctx context.Context) error {
	if err := c.writeSettings(); err != nil {
		return err
	}
	// Even with no repository there, GIT_CLEAN_FLAGS decides what stays: a hook or a volume may have put it there.
	if found, _ := os.ReadDir(c.Git.Dir); len(found) > 0 && c.Plan.Source.Strategy == job.Fetch {
		err := c.update(ctx, true)
		if err == nil || ctx.Err() != nil || errors.Is(err, ErrUnreachable) {
			return err
		}
		c.Log.Warnf("Starting again from an empty folder: %v", err)
	}
	if err := Wipe(c.Git.Dir); err != nil {
		return err
	}
	return c.update(ctx, false)
}

func (c *Checkout) update(ctx context.Context, reused bool) error {
	source := c.Plan.Source
	if err := c.initialize(ctx, reused); err != nil {
		return err
	}
	if err := c.fetch(ctx); err != nil {
		return err
	}
	if !source.Checkout {
		c.Log.Printf("Skipping the checkout: GIT_CHECKOUT is false")
		return nil
	}
	c.Log.Successf("Checking out %s as detached HEAD (ref is %s)...", source.SHA[:min(len(source.SHA), 8)], source.Ref)
	commands := [][]string{{"checkout", "--quiet", "--force", "--detach", source.SHA}}
	if reused && len(source.CleanFlags) > 0 {
		commands = append(commands, append([]string{"clean"}, source.CleanFlags...))
	}
	if err := c.Git.runAll(ctx, commands...); err != nil {
		return err
	}
	if c.needsLFS(ctx) {
		if err := c.Git.runAll(ctx, []string{"lfs", "install", "--local", "--skip-repo"}, []string{"lfs", "pull"}); err != nil {
			return err
		}
	}
	return c.updateSubmodules(ctx)
}

func (c *Checkout) initialize(ctx context.Context, reused bool) error {
	source, gitDir := c.Plan.Source, filepath.Join(c.Git.Dir, ".git")
	if reused {
		if err := dropLeftovers(gitDir, source.CleanConfig); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	initialize := []string{"init", "--quiet", "--template="}
	if source.ObjectFormat != "" && source.ObjectFormat != "sha1" {
		initialize = append(initialize, "--object-format="+source.ObjectFormat)
	}
	if err := c.Git.runAll(ctx,
		initialize,
		[]string{"config", "remote.origin.url", source.URL},
		[]string{"config", "--replace-all", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*"},
		c.includeSettings(),
	); err != nil {
		return err
	}
	return os.MkdirAll(filepath.Join(gitDir, "hooks"), 0o777) // tools that install hooks expect it
}

// dropLeftovers removes the locks of a git that was killed, and what an earlier job could use to run code in this one.
func dropLeftovers(gitDir string, config bool) error {
	return filepath.WalkDir(gitDir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name, parent := entry.Name(), filepath.Dir(path)
		switch {
		case entry.IsDir() && (name == "objects" || name == "lfs"):
			return fs.SkipDir
		case entry.IsDir():
			return nil
		case strings.HasSuffix(name, ".lock"),
			filepath.Base(parent) == "hooks" && (config || name == "post-checkout"),
			config && name == "config" && parent == gitDir:
			return os.Remove(path)
		}
		return nil
	})
}

func (c *Checkout) fetch(ctx context.Context) error {
	source := c.Plan.Source
	fetch := []string{"fetch", "--no-recurse-submodules"}
	if source.Depth > 0 {
		c.Log.Successf("Fetching changes with git depth set to %d...", source.Depth)
		fetch = append(fetch, "--depth", strconv.Itoa(source.Depth))
	} else {
		c.Log.Successf("Fetching changes...")
		if _, err := os.Stat(filepath.Join(c.Git.Dir, ".git", "shallow")); err == nil {
			fetch = append(fetch, "--unshallow")
		}
	}
	return c.Git.run(ctx, slices.Concat(fetch, source.FetchFlags, []string{"origin"}, source.Refspecs)...)
}

// needsLFS looks at the attributes, which is far quicker than starting git-lfs to find nothing.
func (c *Checkout) needsLFS(ctx context.Context, grepFlags ...string) bool {
	search := slices.Concat([]string{"grep", "--quiet", "--fixed-strings"}, grepFlags, []string{"filter=lfs", "--", "*.gitattributes"})
	if !c.Plan.Source.LFS || !c.Git.succeeds(ctx, search...) {
		return false
	}
	_, err := exec.LookPath("git-lfs")
	if err != nil {
		c.Log.Warnf("The repository's LFS files are left as pointers: git-lfs is not installed where the job's agent runs")
	}
	return err == nil
}

func (c *Checkout) updateSubmodules(ctx context.Context) error {
	source := c.Plan.Source
	options := source.Submodules
	if !options.Enabled {
		return nil
	}
	c.Log.Successf("Updating submodules...")
	var recursive, depth []string
	if options.Recursive {
		recursive = []string{"--recursive"}
	}
	if options.Depth > 0 {
		depth = []string{"--depth", strconv.Itoa(options.Depth)}
	}
	paths := append([]string{"--"}, options.Paths...)
	inEach := func(command ...string) []string {
		return slices.Concat([]string{"submodule", "--quiet", "foreach"}, recursive, []string{"git"}, command)
	}
	commands := [][]string{
		slices.Concat([]string{"submodule", "--quiet", "sync"}, recursive, paths),
		slices.Concat([]string{"submodule", "update", "--init", "--force"}, recursive, depth, options.UpdateFlags, paths),
		inEach(c.includeSettings()...),
	}
	if len(source.CleanFlags) > 0 {
		commands = append(commands, inEach(append([]string{"clean"}, source.CleanFlags...)...))
	}
	if err := c.Git.runAll(ctx, commands...); err != nil || !c.needsLFS(ctx, "--recurse-submodules") {
		return err
	}
	return c.Git.runAll(ctx, inEach("lfs", "install", "--local", "--skip-repo"), inEach("lfs", "pull"))
}
