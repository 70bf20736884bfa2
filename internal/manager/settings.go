package manager

import (
	"fmt"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
)

// runnerSettings is the part of a config that one runner depends on.
type runnerSettings struct {
	pollSettings
	Cells []cellSettings
}

// pollSettings says how a runner requests jobs.
// A reload replaces the whole runner if these differ, and otherwise only the cells that have changed.
type pollSettings struct {
	// Label is the name, or else ShortToken.
	Name, Label, Token, ShortToken string
	ID                             int64
	Endpoint                       gitlab.Endpoint
	// TokenExpires is true if the config knows when.
	TokenExpires bool
	// TokenObtainedAt is zero if the config does not say.
	TokenObtainedAt time.Time
	// Info is what GitLab is told of the manager and its executor.
	Info                          gitlab.Info
	Limit, RequestConcurrency     int
	CheckInterval, PrepareTimeout time.Duration
	policy                        cellPolicy
	// SessionTimeout is 0 unless the config gives the runner's jobs web terminals.
	SessionTimeout time.Duration
}

// cellSettings is the part of a config that one cell depends on.
type cellSettings struct {
	Runner     config.Runner
	AgentImage string
	// Secrets are those of the whole config, for an executor whose jobs inherit the manager's environment.
	Secrets []string
}

// isImplicit reports whether this is the one unnamed cell of a runner whose config lists none.
// Such a cell has no limit of its own, no circuit breaker, and no other cell to fail over to.
func (s *cellSettings) isImplicit() bool { return s.Runner.Cell.Name == "" }

// settingsOf returns the settings of each [[runners]] entry that can run.
func settingsOf(cfg *config.Config) ([]runnerSettings, error) {
	var all []runnerSettings
	for _, runner := range cfg.Runners {
		if !runner.CanRun() { // the config's findings say so
			continue
		}
		endpoint, err := runner.Endpoint()
		if err != nil {
			return nil, fmt.Errorf("runner %s: %w", runner.Label(), err)
		}
		cells := cellsOf(cfg, &runner)
		all = append(all, runnerSettings{Cells: cells, pollSettings: pollSettings{
			Name:               runner.Name,
			Label:              runner.Label(),
			Token:              runner.Token,
			ShortToken:         runner.RedactedToken(),
			ID:                 runner.ID,
			Endpoint:           endpoint,
			TokenExpires:       !runner.TokenExpiresAt.IsZero(),
			TokenObtainedAt:    runner.TokenObtainedAt,
			Info:               runner.Info(),
			Limit:              runner.Limit,
			RequestConcurrency: runner.RequestConcurrency,
			CheckInterval:      time.Duration(cfg.CheckInterval) * time.Second,
			PrepareTimeout:     time.Duration(runner.PrepareTimeout),
			policy:             cellPolicy(runner.CellPolicy),
			SessionTimeout:     sessionTimeoutOf(cfg, &runner),
		}})
	}
	return all, nil
}

func sessionTimeoutOf(cfg *config.Config, runner *config.Runner) time.Duration {
	if !cfg.SessionServer.IsOn() || !runner.CanHaveTerminal() {
		return 0
	}
	return cfg.SessionServer.Timeout()
}

// cellsOf returns the settings of each of the runner's cells that can run.
func cellsOf(cfg *config.Config, runner *config.Runner) (cells []cellSettings) {
	for _, place := range runner.ResolvedCells() {
		cell := cellSettings{Runner: *place, AgentImage: cfg.AgentImage}
		if place.Executor == config.ExecutorShell || place.HasDriver() {
			cell.Secrets = secretsOf(cfg)
		}
		if place.CanRun() {
			cells = append(cells, cell)
		}
	}
	return cells
}

// secretsOf returns every token, key and password in the config, sorted.
func secretsOf(cfg *config.Config) (secrets []string) {
	for _, runner := range cfg.Runners {
		for _, place := range runner.ResolvedCells() {
			cache := &place.Cache
			secrets = append(secrets, place.Token, place.Kubernetes.BearerToken, cache.S3.SecretKey, cache.S3.SessionToken, cache.GCS.PrivateKey,
				cache.Azure.AccountKey, place.Autoscaler.Connector.Password, place.SSH.Password)
		}
	}
	slices.Sort(secrets)
	return slices.DeleteFunc(slices.Compact(secrets), func(secret string) bool { return secret == "" })
}

// sameRunner reports whether a and b are versions of one [[runners]] entry: they have the same token, name or id.
func sameRunner(a, b runnerSettings) bool {
	sameID := a.ID != 0 && a.ID == b.ID && a.Endpoint.URL == b.Endpoint.URL
	return a.Token == b.Token || (a.Name != "" && a.Name == b.Name) || sameID
}

func sameCell(a, b cellSettings) bool { return a.Runner.Cell.Name == b.Runner.Cell.Name }
