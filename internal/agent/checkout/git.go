package checkout

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// ErrUnreachable marks a git command that failed because its server did not serve it.
var ErrUnreachable = errors.New("the git server is unavailable")

// ErrNoGit means that there is no git to run.
var ErrNoGit = errors.New("git is not installed where the job's agent runs")

// Git runs git in a project folder.
type Git struct {
	Dir string
	// Settings is the job's SettingsFile.
	Settings       string
	Env            []string
	Stdout, Stderr io.Writer
}

func (g Git) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", slices.Concat([]string{
		"-c", "include.path=" + g.Settings, // also reaches submodules that are not cloned yet
		"-c", "safe.directory=*", // the folder may belong to the image's user
		"-c", "gc.autoDetach=false", // nothing may work on the folder once the job is over
	}, args)...)
	cmd.Dir = g.Dir
	cmd.Env = slices.Concat(g.Env, []string{
		"GIT_TERMINAL_PROMPT=0", "GCM_INTERACTIVE=never", "GIT_LFS_SKIP_SMUDGE=1",
		"GIT_CEILING_DIRECTORIES=" + filepath.Dir(g.Dir), // past a damaged .git, git would work on any repository above
		"LANGUAGE=en", // for `unavailable`
	})
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	return cmd
}

// Git's exit status does not tell a server that is away from one that refuses.
var unavailable = regexp.MustCompile(`(?i)(returned error:|HTTP) (408|429|5\d\d)|failed to connect|connect to server|` +
	`could not resolve (host|proxy)|connection (refused|reset|timed out)|operation timed out|empty reply from server|early EOF|unexpected disconnect`)

func (g Git) run(ctx context.Context, args ...string) error {
	var complaints tail
	cmd := g.command(ctx, args...)
	cmd.Stdout, cmd.Stderr = g.Stdout, io.MultiWriter(g.Stderr, &complaints)
	switch err := cmd.Run(); {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return nil
	case errors.Is(err, exec.ErrNotFound):
		return ErrNoGit
	case unavailable.Match(complaints):
		return fmt.Errorf("git %s: %w", args[0], ErrUnreachable)
	default:
		return fmt.Errorf("git %s: %w", args[0], err)
	}
}

func (g Git) runAll(ctx context.Context, commands ...[]string) error {
	for _, args := range commands {
		if err := g.run(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}

func (g Git) succeeds(ctx context.Context, args ...string) bool {
	return g.command(ctx, args...).Run() == nil
}

// Untracked lists the files that git does not track, ignored ones included.
func (g Git) Untracked(ctx context.Context) ([]string, error) {
	var listing bytes.Buffer
	g.Stdout = &listing
	err := g.run(ctx, "ls-files", "--others", "-z")
	return strings.FieldsFunc(listing.String(), func(r rune) bool { return r == 0 }), err
}

// tail keeps the last bytes written.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(len(*t)-4096, 0):]
	return len(p), nil
}
