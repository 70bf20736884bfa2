package intake

import (
	"fmt"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
)

// settings is all of a config that one runner entry depends on.
type settings struct {
	polling
	Cells []cellSettings
}

// polling is how an entry asks for jobs. A reload replaces the whole entry if this differs, and otherwise only the cells that do.
type polling struct {
	// Label is the name, or else ShortToken.
	Name, Label, Token, ShortToken string
	ID                             int64
	Endpoint                       gitlab.Endpoint
	// Executor is what GitLab is told.
	Executor                      string
	Limit, RequestConcurrency     int
	CheckInterval, PrepareTimeout time.Duration
	policy                        policy
}

type cellSettings struct {
	Runner     config.Runner
	AgentImage string
	// Secrets are those of the whole config, for an executor whose jobs inherit the manager's environment.
	Secrets []string
}

func settingsOf(cfg *config.Config) ([]settings, error) {
	var all []settings
	for _, runner := range cfg.Runners {
		if !runner.CanRun() { // the config's findings say so
			continue
		}
		endpoint, err := runner.Endpoint()
		if err != nil {
			return nil, fmt.Errorf("runner %s: %w", runner.Label(), err)
		}
		cells := cellsOf(cfg, &runner)
		all = append(all, settings{Cells: cells, polling: polling{
			Name: runner.Name, Label: runner.Label(), Token: runner.Token, ShortToken: runner.RedactedToken(), ID: runner.ID, Endpoint: endpoint,
			Executor: cells[0].Runner.Executor, Limit: runner.Limit, RequestConcurrency: runner.RequestConcurrency, policy: policy(runner.CellPolicy),
			CheckInterval: time.Duration(cfg.CheckInterval) * time.Second, PrepareTimeout: time.Duration(runner.PrepareTimeout),
		}})
	}
	return all, nil
}

func cellsOf(cfg *config.Config, runner *config.Runner) (cells []cellSettings) {
	for _, place := range runner.Places() {
		cell := cellSettings{Runner: *place, AgentImage: cfg.AgentImage}
		if place.Executor == config.ExecutorShell {
			cell.Secrets = secretsOf(cfg)
		}
		if place.CanRun() {
			cells = append(cells, cell)
		}
	}
	return cells
}

func secretsOf(cfg *config.Config) (secrets []string) {
	for _, runner := range cfg.Runners {
		for _, place := range runner.Places() {
			cache := &place.Cache
			secrets = append(secrets, place.Token, place.Kubernetes.BearerToken, cache.S3.SecretKey, cache.S3.SessionToken, cache.GCS.PrivateKey,
				cache.Azure.AccountKey, place.Autoscaler.Connector.Password)
		}
	}
	slices.Sort(secrets)
	return slices.DeleteFunc(slices.Compact(secrets), func(secret string) bool { return secret == "" })
}

// sameRunner reports whether the one is an edit of the other, rather than another entry.
func sameRunner(a, b settings) bool { return a.Token == b.Token || (a.Name != "" && a.Name == b.Name) }

func sameCell(a, b cellSettings) bool { return a.Runner.Cell.Name == b.Runner.Cell.Name }
