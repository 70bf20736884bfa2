package checkout

import (
	"context"
	"errors"
	"slices"
	"strconv"
)

func (c *Checkout) updateSubmodules(ctx context.Context) error {
	source := c.Plan.Source
	if !source.Submodules.Enabled {
		return nil
	}
	c.Log.Successf("Updating submodules...")
	err := c.checkOutSubmodules(ctx)
	if err != nil && ctx.Err() == nil && !errors.Is(err, ErrUnavailable) {
		// A nested submodule's new address is known only once its parent has been updated.
		c.Log.Warnf("%v. Trying again...", err)
		err = c.checkOutSubmodules(ctx)
	}
	if err != nil {
		return err
	}

	commands := [][]string{c.inEachSubmodule(c.includeSettings()...)}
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

func (c *Checkout) checkOutSubmodules(ctx context.Context) error {
	options := c.Plan.Source.Submodules
	paths := append([]string{"--"}, options.Paths...)
	// Only a submodule that is in the config has its address brought up to date.
	err := c.Git.runAll(ctx,
		slices.Concat([]string{"submodule", "--quiet", "init"}, paths),
		slices.Concat([]string{"submodule", "--quiet", "sync"}, c.recursion(), paths))
	if err != nil {
		return err
	}

	git := c.Git
	if slices.Contains(options.UpdateFlags, "--remote") {
		// A shallow clone has only the default branch, and .gitmodules may name another.
		git = git.with("remote.origin.fetch=" + allBranches)
	}
	var depth []string
	if options.Depth > 0 {
		depth = []string{"--depth", strconv.Itoa(options.Depth)}
	}
	return c.download(ctx, git, slices.Concat([]string{"submodule", "update", "--init", "--force"}, c.recursion(), depth, options.UpdateFlags, paths)...)
}

func (c *Checkout) inEachSubmodule(gitArgs ...string) []string {
	return slices.Concat([]string{"submodule", "--quiet", "foreach"}, c.recursion(), []string{"git"}, gitArgs)
}

func (c *Checkout) recursion() []string {
	if c.Plan.Source.Submodules.Recursive {
		return []string{"--recursive"}
	}
	return nil
}
