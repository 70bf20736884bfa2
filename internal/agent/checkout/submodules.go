package checkout

import (
	"context"
	"slices"
	"strconv"
	"strings"
)

// updateSubmodules checks out and cleans the submodules that the job asked for, with their LFS files.
func (c *Checkout) updateSubmodules(ctx context.Context, reused bool) error {
	source := c.Plan.Source
	if !source.Submodules.Enabled {
		return nil
	}
	c.Log.Successf("Updating submodules...")
	if reused {
		// An update keeps an earlier job's edits if it merges or rebases, and in the submodules that it leaves out.
		if err := c.download(ctx, c.Git, c.inEachSubmodule("reset", "--quiet", "--hard")...); err != nil {
			return err
		}
	}
	err := c.checkOutSubmodules(ctx)
	for mayBeLocal(ctx, err) && slices.Contains(source.Submodules.UpdateFlags, "--remote") {
		if changed := c.trackAllBranches(ctx); !changed {
			break
		}
		c.Log.Printf("Trying again, with all branches of the submodules...")
		err = c.checkOutSubmodules(ctx)
	}
	if mayBeLocal(ctx, err) {
		// A nested submodule's new address is known only once its parent has been updated.
		c.Log.Warnf("%v. Trying again...", err)
		err = c.checkOutSubmodules(ctx)
	}
	if err != nil {
		return err
	}

	commands := [][]string{c.inEachSubmodule(c.includeConfigArgs()...)}
	if len(source.CleanFlags) > 0 {
		commands = append(commands, c.inEachSubmodule(append([]string{"clean"}, source.CleanFlags...)...))
	}
	if err := c.Git.runAll(ctx, commands...); err != nil {
		return err
	}
	if !c.needsLFS(ctx, "--recurse-submodules") {
		return nil
	}
	return c.withLFS().run(ctx, c.inEachSubmodule("lfs", "pull")...)
}

// checkOutSubmodules is one try of `git submodule update`.
func (c *Checkout) checkOutSubmodules(ctx context.Context) error {
	options := c.Plan.Source.Submodules
	paths := append([]string{"--"}, options.Paths...)
	// Only a submodule that is in the config has its address brought up to date. All go there, for the script's own `git submodule update`.
	err := c.Git.runAll(ctx,
		[]string{"submodule", "--quiet", "init"},
		slices.Concat([]string{"submodule", "--quiet", "sync"}, c.recursiveFlag(), paths))
	if err != nil {
		return err
	}

	var depth []string
	if options.Depth > 0 {
		depth = []string{"--depth", strconv.Itoa(options.Depth)}
	}
	args := slices.Concat([]string{"submodule", "update", "--init", "--force"}, c.recursiveFlag(), depth, options.UpdateFlags, paths)
	return c.download(ctx, c.Git, args...)
}

// trackAllBranches makes every submodule fetch all branches, and reports whether that changed any. A shallow clone tracks only
// the default branch, and .gitmodules may name another. Each level of nesting is cloned only once the one above it is in order.
func (c *Checkout) trackAllBranches(ctx context.Context) (changed bool) {
	tracked, _ := c.Git.quiet().output(ctx, c.inEachSubmodule("config", "remote.origin.fetch")...)
	isNarrow := func(refspec string) bool { return refspec != allBranches }
	if !slices.ContainsFunc(strings.Fields(tracked), isNarrow) {
		return false
	}
	return c.Git.succeeds(ctx, c.inEachSubmodule("config", "--replace-all", "remote.origin.fetch", allBranches)...)
}

// inEachSubmodule returns the git arguments that run another git command in each submodule.
func (c *Checkout) inEachSubmodule(gitArgs ...string) []string {
	return slices.Concat([]string{"submodule", "--quiet", "foreach"}, c.recursiveFlag(), []string{"git"}, gitArgs)
}

func (c *Checkout) recursiveFlag() []string {
	if c.Plan.Source.Submodules.Recursive {
		return []string{"--recursive"}
	}
	return nil
}
