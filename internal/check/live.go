package check

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/docker"
	"github.com/berth-ci/berth/internal/executor/kubernetes"
	"github.com/berth-ci/berth/internal/executor/vm"
	"github.com/berth-ci/berth/internal/gitlab"
)

// Inspector asks an entry's cluster whether it would run the entry's pods.
type Inspector func(ctx context.Context, runner *config.Runner, agentImage string) []kubernetes.Observation

// Live adds what GitLab, the bucket, and the cluster or the daemon say of each entry that Berth can run. It takes no job.
func (r *Report) Live(ctx context.Context, inspect Inspector) {
	for _, e := range r.entries() {
		if !e.runner.CanRun() {
			continue
		}
		passed := []string{e.askGitLab(ctx, r.Path), e.askBucket(ctx)}
		switch e.runner.Executor {
		case config.ExecutorKubernetes:
			passed = append(passed, e.askCluster(ctx, inspect)...)
		case config.ExecutorDocker:
			passed = append(passed, e.askDaemon(ctx))
		case config.ExecutorAutoscaler, config.ExecutorMachine, config.ExecutorInstance:
			passed = append(passed, e.askProvider(ctx))
		}
		for _, line := range passed {
			if line != "" {
				r.Passed = append(r.Passed, withoutStandIns(e.Redactor().Replace(cmp.Or(e.runner.Label(), "the entry")+": "+line)))
			}
		}
	}
}

func (e entry) skip(key, what, reason string) {
	e.AddAt(e.runner, key, config.SeverityInfo, CodeNotChecked, fmt.Sprintf("%s was not asked: %s", what, reason))
}

// askGitLab returns a line on success, as do the other questions.
func (e entry) askGitLab(ctx context.Context, configPath string) string {
	r := e.runner
	if r.URL == "" || r.Token == "" || !e.IsSound(&r.URL) || !e.IsSound(&r.Token) {
		e.skip("runners.token", "GitLab", "that takes a usable url and token")
		return ""
	}
	record, err := verify(ctx, r, configPath)
	switch {
	case gitlab.StatusCode(err) == http.StatusForbidden:
		e.Add(&r.Token, config.SeverityError, CodeGitLab, "GitLab rejects this token, so the runner gets no jobs; take a new one from the runner's page (%v)", err)
		return ""
	case err != nil:
		e.Add(&r.URL, config.SeverityError, CodeGitLab, "the token cannot be verified, so the runner would not start: %v", err)
		return ""
	case !record.TokenExpiresAt.IsZero() && r.TokenExpiresAt.IsZero():
		e.warn(&r.Token, config.CodeTokenExpires, config.TokenExpiryFormat, record.TokenExpiresAt.UTC().Format(time.DateOnly))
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
	return client.Verify(ctx, gitlab.Identity{Token: runner.Token, SystemID: systemID, Info: gitlab.NewInfo(runner.Executor)})
}

func (e entry) askDaemon(ctx context.Context) string {
	if !e.IsSound(&e.runner.Docker) {
		e.skip(dockerTable, "the Docker daemon", "not all of the table's settings are known and valid")
		return ""
	}
	line, err := docker.Inspect(ctx, e.runner, e.Config.AgentImage)
	if err != nil {
		e.AddAt(e.runner, dockerTable, config.SeverityError, CodeDocker, "the runner would not start: "+err.Error())
	}
	return line
}

func (e entry) askProvider(ctx context.Context) string {
	if !e.IsSound(e.poolTable()) || !e.IsValid(&e.runner.Docker) {
		e.skip("runners.executor", "the provider", "not all of the settings are known and valid")
		return ""
	}
	line, err := vm.Inspect(ctx, executor.Settings{Runner: e.runner, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		e.Add(e.poolTable(), config.SeverityError, CodeProvider, "the runner would get no machines: %v", err)
		return ""
	}
	return line
}

func (e entry) askCluster(ctx context.Context, inspect Inspector) (passed []string) {
	if !e.IsValid(&e.runner.Kubernetes) {
		e.skip(kubernetesTable, "the cluster", "the table has errors")
		return nil
	}
	if !e.IsSound(&e.runner.Kubernetes) {
		e.skip(kubernetesTable, "the cluster", "the table has values that only Helm can fill in; render the chart, and check the config that comes out")
		return nil
	}
	for _, seen := range inspect(ctx, e.runner, e.agentImage()) {
		if seen.Passed {
			passed = append(passed, seen.Message)
		} else {
			e.AddAt(e.runner, cmp.Or(seen.Key, kubernetesTable), seen.Severity, CodeCluster, seen.Message)
		}
	}
	return passed
}
