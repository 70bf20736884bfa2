package register

import (
	"fmt"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
)

// runnerClient is a GitLab client with the identity of one runner entry.
type runnerClient struct {
	*gitlab.Client
	identity gitlab.Identity
}

func connect(configPath string, runner *config.Runner) (*runnerClient, error) {
	endpoint, err := runner.Endpoint()
	if err != nil {
		return nil, err
	}
	client, err := gitlab.NewClient(endpoint)
	if err != nil {
		return nil, fmt.Errorf("TLS files: %w", err)
	}
	systemID, err := config.SystemID(configPath)
	if err != nil {
		return nil, err
	}
	return &runnerClient{client, gitlab.Identity{Token: runner.Token, SystemID: systemID, Info: runner.Info()}}, nil
}

func sameRunner(a, b *config.Runner) bool { return a.Token == b.Token && sameGitLab(a.URL, b.URL) }

func sameGitLab(a, b string) bool {
	baseA, errA := gitlab.BaseURL(a)
	baseB, errB := gitlab.BaseURL(b)
	return errA == nil && errB == nil && baseA == baseB
}
