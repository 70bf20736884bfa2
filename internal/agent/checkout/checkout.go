// Package checkout checks a job's commit out into its project folder, with the real git.
package checkout

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

const allBranches = "+refs/heads/*:refs/remotes/origin/*"

// Checkout is one job's checkout.
type Checkout struct {
	Plan *job.Plan
	Git  Git
	Log  *joblog.Log
	// StallTimeout is how long a transfer may stand still. A Run that fails on a stall raises it for the next.
	StallTimeout time.Duration
}

// templateDir returns the git template folder, where a hook can put a config and hooks for the repository, as with gitlab-runner.
func templateDir(plan *job.Plan) string { return filepath.Join(plan.TempDir, "git-template") }

// MakeTemplate makes the template's folders. Tools that install git hooks expect theirs in the repository.
func MakeTemplate(plan *job.Plan) error {
	return os.MkdirAll(filepath.Join(templateDir(plan), "hooks"), 0o777)
}

// Run brings the folder to the job's commit. A reused folder is repaired or replaced if it is damaged.
func (c *Checkout) Run(ctx context.Context) error {
	if err := c.writeConfig(ctx); err != nil {
		return err
	}
	if err := MakeDir(c.Git.Dir); err != nil {
		return err
	}
	if id := c.Plan.Source.CorrelationID; id != "" {
		c.Log.Printf("Gitaly correlation ID: %s", id)
	}
	// Even with no repository there, GIT_CLEAN_FLAGS decides what stays: a hook or a volume may have put it there.
	found, _ := os.ReadDir(c.Git.Dir)
	if len(found) > 0 && c.Plan.Source.Strategy == job.Fetch {
		return c.reuse(ctx)
	}
	return c.updateFromEmpty(ctx)
}

// updateFromEmpty empties the folder, and checks out into it.
func (c *Checkout) updateFromEmpty(ctx context.Context) error {
	if err := Wipe(c.Git.Dir); err != nil {
		return err
	}
	return c.update(ctx, false)
}

// update fetches and checks out the commit, with its LFS files and submodules. A reused folder is also cleaned.
func (c *Checkout) update(ctx context.Context, reused bool) error {
	source := c.Plan.Source
	if err := c.initialize(ctx); err != nil {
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
	// A partial clone fetches its files now.
	withoutSubmodules := c.withProactiveAuth().withConfig("submodule.recurse=false")
	if err := c.download(ctx, withoutSubmodules, "checkout", "--quiet", "--force", "--detach", source.SHA); err != nil {
		return err
	}
	if reused && len(source.CleanFlags) > 0 {
		if err := c.Git.run(ctx, append([]string{"clean"}, source.CleanFlags...)...); err != nil {
			return err
		}
	}
	if c.needsLFS(ctx) {
		if err := c.withLFS().run(ctx, "lfs", "pull"); err != nil {
			return err
		}
	}
	return c.updateSubmodules(ctx, reused)
}

// initialize creates the repository if there is none, and sets its remote and the config files that it includes.
func (c *Checkout) initialize(ctx context.Context) error {
	source := c.Plan.Source
	gitDir := filepath.Join(c.Git.Dir, ".git")
	template := templateDir(c.Plan)
	// Git copies the template's config only into a repository that has none.
	_, err := os.Stat(filepath.Join(gitDir, "config"))
	hadConfig := err == nil

	initialize := []string{"init", "--quiet", "--template=" + template}
	if source.ObjectFormat != "" && source.ObjectFormat != "sha1" {
		initialize = append(initialize, "--object-format="+source.ObjectFormat)
	}
	commands := [][]string{
		initialize,
		{"config", "--replace-all", "remote.origin.url", source.URL},
		{"config", "--replace-all", "remote.origin.fetch", allBranches},
		c.includeConfigArgs(),
	}
	templateConfig := filepath.Join(template, "config")
	if hadConfig && !containsTextOf(filepath.Join(gitDir, "config"), templateConfig) {
		commands = append(commands, []string{"config", "--replace-all", "include.path", templateConfig, "git-template/config$"})
	}
	if err := MakeTemplate(c.Plan); err != nil { // a hook may have removed it
		return err
	}
	return c.Git.runAll(ctx, commands...)
}

// containsTextOf reports whether a file holds the whole text of another. A missing file counts as empty.
func containsTextOf(file, other string) bool {
	whole, _ := os.ReadFile(file)
	part, _ := os.ReadFile(other)
	return bytes.Contains(whole, part)
}

// fetch fetches the job's refspecs to its depth. The job's flags go last, since they may hold refspecs.
func (c *Checkout) fetch(ctx context.Context) error {
	source := c.Plan.Source
	var depth []string
	if source.Depth > 0 {
		c.Log.Successf("Fetching changes with git depth set to %d...", source.Depth)
		depth = []string{"--depth", strconv.Itoa(source.Depth)}
	} else {
		c.Log.Successf("Fetching changes...")
		if _, err := os.Stat(filepath.Join(c.Git.Dir, ".git", "shallow")); err == nil {
			depth = []string{"--unshallow"}
		}
	}
	ctx, stop := c.withFirstPacketTimeout(ctx)
	defer stop()
	args := slices.Concat([]string{"fetch", "origin", "--no-recurse-submodules"}, source.Refspecs, depth, source.FetchFlags)
	return c.download(ctx, c.withProactiveAuth(), args...)
}
