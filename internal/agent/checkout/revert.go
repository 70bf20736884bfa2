package checkout

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
)

// Revert undoes a job's changes to tracked files, and removes the untracked ones that GIT_CLEAN_FLAGS covers, in submodules too.
// Git's output goes only into the error: in the log, GitLab could take a file's name for the job's coverage.
func (c *Checkout) Revert(ctx context.Context) error {
	var stderr tailBuffer
	silent := *c
	silent.Git.Stdout = io.Discard
	silent.Git.Stderr = &stderr
	err := silent.revert(ctx)
	if err != nil && ctx.Err() == nil && restoreTreeAccess(c.Git.Dir) {
		stderr = nil
		err = silent.revert(ctx)
	}
	if err != nil && len(stderr) > 0 {
		return fmt.Errorf("%w\n%s", err, strings.TrimSpace(string(stderr)))
	}
	return err
}

// revert first repairs the repository as the next checkout would, since the job may have damaged it or been killed in it.
func (c *Checkout) revert(ctx context.Context) error {
	if err := errors.Join(MakeDir(c.Git.Dir), MakeTemplate(c.Plan)); err != nil {
		return err
	}
	if err := c.removeStaleState(ctx); err != nil {
		return err
	}
	if err := c.initialize(ctx); err != nil {
		return err
	}
	// The reset comes first, since the job may have edited .gitignore.
	commands := [][]string{{"reset", "--quiet", "--hard"}}
	if flags := c.Plan.Source.CleanFlags; len(flags) > 0 {
		commands = append(commands, append([]string{"clean"}, flags...))
	}
	if c.Plan.Source.Submodules.Enabled {
		for _, command := range commands {
			commands = append(commands, c.inEachSubmodule(command...))
		}
	}
	return c.Git.runAll(ctx, commands...)
}
