package checkout

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// removeStaleState removes what an earlier job has left that would block git, or run that job's code in this one.
func (c *Checkout) removeStaleState(ctx context.Context) error {
	repairWorktree(c.Git.Dir)
	gitDir := filepath.Join(c.Git.Dir, ".git")
	if info, err := os.Lstat(gitDir); err != nil || !info.IsDir() {
		return os.RemoveAll(gitDir) // a link or a file there would lead git to another repository
	}
	submodules, err := removeLocks(gitDir)
	if err != nil {
		return err
	}

	if !c.Plan.Source.CleanConfig {
		for _, repository := range append(submodules, gitDir) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(repository, "hooks", "post-checkout")))
			c.removeLFSFilter(ctx, filepath.Join(repository, "config"))
		}
		return err
	}
	err = errors.Join(os.RemoveAll(filepath.Join(gitDir, "config")), emptyHooks(gitDir))
	for _, repository := range submodules {
		err = errors.Join(err, c.cleanSubmoduleConfig(ctx, filepath.Join(repository, "config")), emptyHooks(repository))
	}
	return err
}

// repairWorktree repairs the damage on which git would not fail. Git waits for ever on a .gitignore or the like that is a FIFO
// or a device, and `git clean` only warns of a folder that it cannot list.
func repairWorktree(dir string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrPermission):
			if RestoreAccess(path) {
				repairWorktree(path)
			}
		case err != nil, !strings.HasPrefix(entry.Name(), ".git"):
		case entry.IsDir() && entry.Name() == ".git":
			return fs.SkipDir
		case isSpecial(path, entry):
			_ = os.Remove(path) // if it stays, the job's timeout ends the wait
		}
		return nil
	})
}

// isSpecial reports whether the entry is, or leads to, anything but a file or a folder.
func isSpecial(path string, entry fs.DirEntry) bool {
	mode := entry.Type()
	if mode == fs.ModeSymlink {
		target, err := os.Stat(path)
		if err != nil {
			return false
		}
		mode = target.Mode()
	}
	return !mode.IsRegular() && !mode.IsDir()
}

// removeLocks removes the locks of a git that was killed, and special files. It returns the submodules' repositories.
func removeLocks(gitDir string) (submodules []string, err error) {
	modules := filepath.Join(gitDir, "modules") + string(filepath.Separator)
	err = filepath.WalkDir(gitDir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			if entry.Name() == "objects" && strings.HasPrefix(path, modules) && isRepository(filepath.Dir(path)) {
				submodules = append(submodules, filepath.Dir(path))
			}
		case strings.HasSuffix(path, ".lock"), isSpecial(path, entry):
			return os.Remove(path)
		}
		return nil
	})
	return submodules, err
}

func isRepository(dir string) bool {
	head, err := os.Stat(filepath.Join(dir, "HEAD"))
	return err == nil && !head.IsDir()
}

func emptyHooks(repository string) error { return Wipe(filepath.Join(repository, "hooks")) }

// removeLFSFilter undoes `git lfs install --local`, since the next job's image may lack git-lfs.
func (c *Checkout) removeLFSFilter(ctx context.Context, config string) {
	text, _ := os.ReadFile(config)
	if bytes.Contains(text, []byte(`[filter "lfs"]`)) {
		_ = c.Git.quiet().run(ctx, "config", "--file", config, "--remove-section", "filter.lfs") // git reports a broken file next
	}
}

// submoduleKeys matches the config keys that a submodule's repository needs to work. None of them runs a program.
const submoduleKeys = `^(core\.(repositoryformatversion|filemode|worktree)|extensions\.(objectformat|refstorage)|` +
	`remote\.origin\.(url|fetch|promisor|partialclonefilter))$`

// cleanSubmoduleConfig rewrites a submodule's config with only submoduleKeys.
// The file cannot simply be removed as the project's own is, since nothing would write those keys again.
func (c *Checkout) cleanSubmoduleConfig(ctx context.Context, config string) error {
	outside := c.Git.quiet()
	outside.Dir = c.Plan.TempDir
	listing, _ := outside.output(ctx, "config", "--file", config, "--null", "--get-regexp", submoduleKeys) // of a broken file, nothing is kept
	var text strings.Builder
	for _, entry := range splitAtNUL(listing) {
		key, value, _ := strings.Cut(entry, "\n")
		dot := strings.LastIndexByte(key, '.')
		fmt.Fprintf(&text, "[%s]\n\t%s = %s\n", key[:dot], key[dot+1:], quote(value))
	}
	if err := os.RemoveAll(config); err != nil { // it may be a link
		return err
	}
	return os.WriteFile(config, []byte(text.String()), 0o666)
}
