package intake

import (
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
)

// settings is all of a config that one runner entry depends on. A reload replaces the entry if it differs.
type settings struct {
	Runner        config.Runner
	Endpoint      gitlab.Endpoint
	AgentImage    string
	CheckInterval time.Duration
	// Secrets are those of the whole config, for an executor whose jobs inherit the manager's environment.
	Secrets []string
}

func settingsOf(cfg *config.Config) ([]settings, error) {
	var secrets []string
	for _, runner := range cfg.Runners {
		cache := runner.Cache
		secrets = append(secrets, runner.Token, runner.Kubernetes.BearerToken, cache.S3.SecretKey, cache.S3.SessionToken, cache.GCS.PrivateKey, cache.Azure.AccountKey,
			runner.Autoscaler.Connector.Password)
	}
	secrets = slices.DeleteFunc(secrets, func(secret string) bool { return secret == "" })

	var all []settings
	for _, runner := range cfg.Runners {
		if !runner.CanRun() { // the config's findings say so
			continue
		}
		endpoint, err := runner.Endpoint()
		if err != nil {
			return nil, wrap(runner, err)
		}
		each := settings{Runner: runner, Endpoint: endpoint, AgentImage: cfg.AgentImage, CheckInterval: time.Duration(cfg.CheckInterval) * time.Second}
		if runner.Executor == config.ExecutorShell {
			each.Secrets = secrets
		}
		all = append(all, each)
	}
	return all, nil
}

// sameRunner reports whether other is an edit of this entry, rather than another entry.
func (s settings) sameRunner(other settings) bool {
	return s.Runner.Token == other.Runner.Token || (s.Runner.Name != "" && s.Runner.Name == other.Runner.Name)
}
