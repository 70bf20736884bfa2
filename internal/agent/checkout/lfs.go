package checkout

import (
	"context"
	"path/filepath"
	"slices"
)

// withoutLFSFilter turns off the LFS filter of the machine's own config. The filter would install its hooks in the repository,
// and `lfs pull` fetches the files far more quickly.
var withoutLFSFilter = []string{"filter.lfs.clean=", "filter.lfs.smudge=", "filter.lfs.process=", "filter.lfs.required=false"}

// needsLFS reports whether `lfs pull` should run. It searches the attributes, which is far quicker than starting git-lfs to find nothing.
func (c *Checkout) needsLFS(ctx context.Context, grepFlags ...string) bool {
	search := slices.Concat([]string{"grep", "--quiet", "--fixed-strings"}, grepFlags, []string{"filter=lfs", "--", "*.gitattributes"})
	if !c.Plan.Source.LFS || !c.Git.succeeds(ctx, search...) {
		return false
	}
	installed := c.Git.succeeds(ctx, "lfs", "version")
	if !installed {
		c.Log.Warnf("The repository's LFS files are left as pointers: git-lfs is not installed where the job's agent runs")
	}
	return installed
}

// withLFS returns a Git that can run `lfs pull`. Neither the filter nor the hooks that git-lfs installs stay in the repository,
// where they would break git in an image that lacks git-lfs.
func (c *Checkout) withLFS() Git {
	return c.Git.withConfig(
		"filter.lfs.clean=git-lfs clean -- %f",
		"filter.lfs.smudge=git-lfs smudge -- %f",
		"filter.lfs.process=git-lfs filter-process",
		"core.hooksPath="+filepath.Join(c.Plan.TempDir, ".berth.lfs-hooks"))
}
