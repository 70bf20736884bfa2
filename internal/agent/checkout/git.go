package checkout

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/berth-ci/berth/internal/agent/guard"
)

// Git runs git in a project folder.
type Git struct {
	Dir string
	// ConfigFile is the path that the function ConfigFile returns for the job.
	ConfigFile     string
	Env            []string
	Stdout, Stderr io.Writer
	// Guard kills git if the agent dies. It may be nil.
	Guard *guard.Guard

	// config holds "key=value" settings, which also reach the git of each submodule.
	config []string
}

// withConfig returns a Git that has more "key=value" settings.
func (g Git) withConfig(config ...string) Git {
	g.config = slices.Concat(g.config, config)
	return g
}

// command returns a git command that never prompts, and whose process group is killed when ctx ends.
func (g Git) command(ctx context.Context, args ...string) *exec.Cmd {
	always := []string{
		"include.path=" + g.ConfigFile, // also reaches submodules that are not cloned yet
		"safe.directory=*",             // the folder may belong to the image's user
		"gc.autoDetach=false",          // nothing may work on the folder once the job is over
	}
	var options []string
	for _, setting := range slices.Concat(always, withoutLFSFilter, g.config) {
		options = append(options, "-c", setting)
	}
	cmd := exec.CommandContext(ctx, g.program(), append(options, args...)...)
	cmd.Dir = g.Dir
	cmd.Env = slices.Concat(g.Env, []string{
		"GIT_TERMINAL_PROMPT=0",
		"GCM_INTERACTIVE=never",
		"GIT_LFS_SKIP_SMUDGE=1",
		"GIT_CEILING_DIRECTORIES=" + filepath.Dir(g.Dir), // past a damaged .git, git would work on any repository above
		"LANGUAGE=en",                                    // for classify
	})
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	return cmd
}

// program finds git in the job's PATH. That may be meant for another image, so the agent's own comes next.
func (g Git) program() string {
	for _, dir := range filepath.SplitList(g.getenv("PATH")) {
		path, err := exec.LookPath(filepath.Join(dir, "git"))
		if err == nil && filepath.IsAbs(path) {
			return path
		}
	}
	return "git"
}

func (g Git) getenv(name string) string {
	for _, entry := range slices.Backward(g.Env) {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}

// run runs git, and classifies its error.
func (g Git) run(ctx context.Context, args ...string) error {
	var stderr tailBuffer
	cmd := g.command(ctx, args...)
	cmd.Stdout = g.Stdout
	cmd.Stderr = io.MultiWriter(g.Stderr, &stderr)
	err := cmd.Start()
	if err == nil {
		ended := g.Guard.Watch(cmd.Process.Pid)
		err = cmd.Wait()
		ended()
	}
	if errors.Is(err, exec.ErrWaitDelay) { // a background process has kept git's output open
		err = nil
	}
	if err := classify(err, stderr); err != nil {
		return fmt.Errorf("git %s: %w", args[0], err)
	}
	return nil
}

// runAll runs commands in order, until one fails.
func (g Git) runAll(ctx context.Context, commands ...[]string) error {
	for _, args := range commands {
		if err := g.run(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}

// quiet returns a Git that adds nothing to the log.
func (g Git) quiet() Git {
	g.Stdout = io.Discard
	g.Stderr = io.Discard
	return g
}

func (g Git) succeeds(ctx context.Context, args ...string) bool {
	return g.quiet().run(ctx, args...) == nil
}

func (g Git) output(ctx context.Context, args ...string) (string, error) {
	var output bytes.Buffer
	g.Stdout = &output
	err := g.run(ctx, args...)
	return output.String(), err
}

// Untracked lists the files that git does not track, ignored ones included.
func (g Git) Untracked(ctx context.Context) ([]string, error) {
	listing, err := g.output(ctx, "ls-files", "--others", "-z")
	return splitAtNUL(listing), err
}

func splitAtNUL(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == 0 })
}

// tailBuffer keeps the last 4 KiB that were written to it.
type tailBuffer []byte

func (t *tailBuffer) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(len(*t)-4096, 0):]
	return len(p), nil
}
