package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/job"
)

// runBuild does not act on SIGTERM. The helper gets one too and stops the script, and so knows why it stopped.
func runBuild() error {
	encoded, err := os.ReadFile(job.InvitationFile)
	if err != nil {
		return err
	}
	var invitation script.Invitation
	if err := errors.Join(json.Unmarshal(encoded, &invitation), os.Remove(job.InvitationFile)); err != nil {
		return err
	}
	// The checkout may belong to another user than the script's, and git would then refuse to work in it.
	const gitSettings = "GIT_CONFIG_PARAMETERS"
	if err := os.Setenv(gitSettings, strings.TrimSpace(os.Getenv(gitSettings)+" 'safe.directory=*'")); err != nil {
		return err
	}
	return script.Serve(invitation, job.SharedDir)
}

// enter becomes the image's entrypoint. That may look for the checkout, or for what a service has written, so it waits for both.
// Some entrypoints run their arguments, and others are a shell that reads its input, so the agent is started by either.
func enter(ctx context.Context, entrypoint []string) error {
	if !eventually(ctx, func() bool { return exists(readyFile) }) {
		return nil
	}
	const start = "exec " + job.SharedAgent + " build"
	command := slices.Concat(entrypoint, []string{"sh", "-c", start})
	program, err := exec.LookPath(command[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return fmt.Errorf("the image's entrypoint: %w", err)
	}
	input, feed, err := os.Pipe()
	if err != nil {
		return err
	}
	_, err = feed.WriteString(start + "\n")
	if err := errors.Join(err, feed.Close(), unix.Dup2(int(input.Fd()), 0)); err != nil {
		return err
	}
	return fmt.Errorf("the image's entrypoint %s: %w", program, syscall.Exec(program, command, os.Environ()))
}
