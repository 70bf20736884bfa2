package check

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/docker"
	"github.com/berth-ci/berth/internal/executor/kubernetes"
	"github.com/berth-ci/berth/internal/executor/vm"
	"github.com/berth-ci/berth/internal/gitlab"
)

// Inspector asks an entry's cluster whether it would run the entry's pods.
type Inspector func(ctx context.Context, runner *config.Runner, agentImage string) []kubernetes.Observation

// Live checks each entry that Berth can run against GitLab, and each cell against its bucket and its cluster, daemon, host or provider.
// It takes no job.
func (r *Report) Live(ctx context.Context, inspect Inspector) {
	entries := r.entries()
	passed := make([][]string, len(entries))
	var checks errgroup.Group
	checks.SetLimit(16) // a cell that is silent costs many seconds
	for i, e := range entries {
		checks.Go(func() error {
			if e.isFirst() && e.parent.CanRun() {
				whole := entry{e.Review, e.parent, e.parent}
				passed[i] = e.withTitle(e.parent, whole.checkGitLab(ctx, r.Path))
			}
			if e.runner.CanRun() {
				passed[i] = append(passed[i], e.withTitle(e.runner, e.checkCell(ctx, inspect)...)...)
			}
			return nil
		})
	}
	_ = checks.Wait()
	r.Passed = slices.Concat(passed...)
}

// checkCell runs the live checks of one cell. It returns a line for each that passed.
func (e entry) checkCell(ctx context.Context, inspect Inspector) []string {
	passed := []string{e.checkBucket(ctx)}
	switch {
	case e.runner.HasDriver():
		return append(passed, e.checkDriver())
	case e.runner.InCluster():
		return append(passed, e.checkCluster(ctx, inspect)...)
	case e.runner.Executor == config.ExecutorDocker:
		return append(passed, e.checkDaemon(ctx))
	case e.runner.OverSSH():
		return append(passed, e.checkHost(ctx))
	case e.runner.HasMachines():
		return append(passed, e.checkProvider(ctx))
	}
	return passed
}

// withTitle prefixes each line with the entry's name, and drops the empty ones.
func (e entry) withTitle(of *config.Runner, lines ...string) (titled []string) {
	for _, line := range lines {
		if line != "" {
			titled = append(titled, withoutPlaceholders(e.Redactor().Replace(cmp.Or(of.Title(), "the entry")+": "+line)))
		}
	}
	return titled
}

// tableNotUsable is the usual reason for skip.
const tableNotUsable = "not all of the table's settings are known and valid"

// skip notes that a live check was left out, and why.
func (e entry) skip(key, what, reason string) {
	e.AddAt(e.runner, key, config.SeverityInfo, CodeNotChecked, fmt.Sprintf("%s was not asked: %s", what, reason))
}

// checkGitLab verifies the token. Like the other live checks, it returns a line on success and adds a finding on failure.
func (e entry) checkGitLab(ctx context.Context, configPath string) string {
	r := e.runner
	if r.URL == "" || r.Token == "" || !e.IsUsable(&r.URL) || !e.IsUsable(&r.Token) {
		e.skip("runners.token", "GitLab", "that takes a usable url and token")
		return ""
	}
	record, err := verify(ctx, r, configPath)
	switch {
	case gitlab.Forbidden(err):
		e.Add(&r.Token, config.SeverityError, CodeGitLab, "GitLab rejects this token, so the runner gets no jobs; take a new one from the runner's page (%v)", err)
		return ""
	case err != nil:
		e.Add(&r.URL, config.SeverityError, CodeGitLab, "the token cannot be verified, so the runner would not start: %v", err)
		return ""
	case !record.TokenExpiresAt.IsZero() && r.TokenExpiresAt.IsZero():
		warnOfExpiry(e.Review, &r.Token, record.TokenExpiresAt, "the entry has no token_expires_at")
	}
	return "GitLab accepts the token"
}

func verify(ctx context.Context, runner *config.Runner, configPath string) (gitlab.Runner, error) {
	endpoint, err := runner.Endpoint()
	if err != nil {
		return gitlab.Runner{}, err
	}
	systemID, _, err := config.PeekSystemID(configPath)
	if err != nil {
		return gitlab.Runner{}, err
	}
	client, err := gitlab.NewClient(endpoint)
	if err != nil {
		return gitlab.Runner{}, err
	}
	defer client.Close()
	return client.Verify(ctx, gitlab.Identity{
		Token:    runner.Token,
		SystemID: systemID,
		Info:     runner.Info(),
	})
}

func (e entry) checkDaemon(ctx context.Context) string {
	if !e.IsUsable(&e.runner.Docker) {
		e.skip(dockerTable, "the Docker daemon", tableNotUsable)
		return ""
	}
	line, err := docker.Inspect(ctx, e.runner, e.Config.AgentImage)
	if err != nil {
		e.AddAt(e.runner, dockerTable, config.SeverityError, CodeDocker, e.withCellPrefix("the runner would not start: "+err.Error()))
	}
	return line
}

func (e entry) checkProvider(ctx context.Context) string {
	if !e.IsUsable(e.poolTable()) || !e.IsValid(&e.runner.Docker) {
		e.skip("runners.executor", "the provider", "not all of the settings are known and valid")
		return ""
	}
	line, warnings, err := vm.Inspect(ctx, executor.Settings{Runner: e.runner, Log: slog.New(slog.DiscardHandler)})
	for _, warning := range warnings {
		e.Add(e.poolTable(), config.SeverityWarning, CodeProvider, "%s", e.withCellPrefix(warning))
	}
	if err != nil {
		e.Add(e.poolTable(), config.SeverityError, CodeProvider, "%s: %v", e.withCellPrefix("the runner would get no machines"), err)
		return ""
	}
	return line
}

func (e entry) checkCluster(ctx context.Context, inspect Inspector) (passed []string) {
	if !e.IsValid(&e.runner.Kubernetes) {
		e.skip(kubernetesTable, "the cluster", "the table has errors")
		return nil
	}
	if !e.IsUsable(&e.runner.Kubernetes) {
		e.skip(kubernetesTable, "the cluster", "the table has values that only Helm can fill in; render the chart, and check the config that comes out")
		return nil
	}
	for _, seen := range inspect(ctx, e.runner, e.agentImage()) {
		if seen.Passed {
			passed = append(passed, seen.Message)
		} else {
			e.AddAt(e.runner, cmp.Or(seen.Key, kubernetesTable), seen.Severity, CodeCluster, e.withCellPrefix(seen.Message))
		}
	}
	return passed
}
