package agent

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/agent/checkout"
	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const betweenAttempts = 5 * time.Second

func (e *engine) getSources(ctx context.Context) error {
	source := e.plan.Source
	switch source.Strategy {
	case job.None:
		e.log.Printf("Skipping the checkout: GIT_STRATEGY is none")
		return nil
	case job.Empty:
		e.log.Printf("Starting from an empty folder: GIT_STRATEGY is empty")
		return checkout.Wipe(e.plan.ProjectDir)
	}

	ctx, cancel := withLimit(ctx, source.Timeout, "the checkout", "get_sources_timeout")
	defer cancel()
	err := e.checkOut(ctx)
	for attempt := 2; err != nil && attempt <= source.Attempts && backoff.Sleep(ctx, betweenAttempts); attempt++ {
		e.log.Warnf("%v. Attempt %d of %d...", err, attempt, source.Attempts)
		err = e.checkOut(ctx)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (e *engine) checkOut(ctx context.Context) error {
	source := e.plan.Source
	if len(source.Before) > 0 {
		// What these hooks export is meant for git, and for the hooks that follow it.
		exports := filepath.Join(e.plan.TempDir, ".berth.exports")
		hooks := e.script(source.Before)
		hooks.Epilogue = "env -0 >" + script.Quote(exports) + " 2>/dev/null || :\n"
		if err := e.runScript(ctx, e.local, hooks); err != nil {
			return err
		}
		e.hookEnv = slices.DeleteFunc(readAssignments(exports, "\x00"), func(entry string) bool {
			return slices.Contains(hooks.Env, entry) // unchanged, so $GITLAB_ENV may still override it
		})
	}

	work := checkout.Checkout{Plan: e.plan, Git: e.git(), Log: e.log}
	unreachable := func(err error) bool { return errors.Is(err, checkout.ErrUnreachable) }
	switch err := e.persist(ctx, unreachable, func() error { return work.Run(ctx) }); {
	case unreachable(err):
		return job.Failf(gitlab.DependencyFailure, "%v", err)
	case errors.Is(err, checkout.ErrNoGit):
		return err
	case err != nil:
		return &job.Failure{Reason: gitlab.ScriptFailure, ExitCode: 1, Message: err.Error()}
	case len(source.After) > 0:
		hooks := e.script(source.After)
		hooks.Env = append(hooks.Env, e.hookEnv...)
		return e.runScript(ctx, e.local, hooks)
	}
	return nil
}

func (e *engine) git() checkout.Git {
	var proxies []string
	proxy := e.plan.GitLab.Proxy
	for _, pair := range [][2]string{{"http_proxy", proxy.HTTP}, {"https_proxy", proxy.HTTPS}, {"no_proxy", proxy.Except}} {
		if pair[1] != "" {
			proxies = append(proxies, pair[0]+"="+pair[1])
		}
	}
	return checkout.Git{
		Dir: e.plan.ProjectDir, Settings: checkout.SettingsFile(e.plan), Stdout: e.stdout, Stderr: e.stderr,
		Env: slices.Concat(os.Environ(), proxies, e.environment(), e.hookEnv),
	}
}
