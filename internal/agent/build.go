package agent

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/job"
)

// buildAgentCommand is the shell command that starts runBuild under an image's entrypoint.
const buildAgentCommand = "exec " + job.SharedAgent + " build"

// buildStartedFile tells the helper that the build container has started.
const buildStartedFile = job.SharedDir + "/build-started"

// markBuildStarted creates buildStartedFile, unless an earlier process of the container has, perhaps as another user.
func markBuildStarted() error {
	if exists(buildStartedFile) {
		return nil
	}
	return os.WriteFile(buildStartedFile, nil, 0o644)
}

// runBuild runs the helper's scripts in the build container, until the helper hangs up.
// Until then it does not act on SIGTERM: the helper gets one too and stops the script, and so knows why the script stopped.
func runBuild(ctx context.Context) error {
	encoded, err := takeFile(job.ConnectInfoFile)
	if errors.Is(err, fs.ErrNotExist) {
		// The entrypoint has run both its arguments and its input. To exit could end the container under the first agent.
		<-ctx.Done()
		return nil
	}
	if err != nil {
		return err
	}
	var connectInfo script.ConnectInfo
	if err := json.Unmarshal(encoded, &connectInfo); err != nil {
		return err
	}
	// The checkout may belong to another user than the script's, and git would then refuse to work in it.
	const gitSettings = "GIT_CONFIG_PARAMETERS"
	if err := os.Setenv(gitSettings, strings.TrimSpace(os.Getenv(gitSettings)+" 'safe.directory=*'")); err != nil {
		return err
	}
	publishBuildEnv()
	return script.Serve(ctx, connectInfo, job.SharedDir)
}

// takeFile reads a file and removes it. Of two callers, only one succeeds.
func takeFile(name string) ([]byte, error) {
	content, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return content, os.Remove(name)
}
