package agent

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/berth-ci/berth/internal/agent/checkout"
	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const checkoutRetryDelay = 5 * time.Second

// getSources prepares the project folder as GIT_STRATEGY says, in up to GET_SOURCES_ATTEMPTS attempts.
// It calls startFetching before it changes the folder, and after the hooks, which may set up the network.
func (e *engine) getSources(ctx context.Context, startFetching func()) error {
	source := e.plan.Source
	switch source.Strategy {
	case job.None:
		e.log.Printf("Skipping the checkout: GIT_STRATEGY is none")
		startFetching()
		return nil
	case job.Empty:
		e.log.Printf("Starting from an empty folder: GIT_STRATEGY is empty")
		startFetching()
		return checkout.Wipe(e.plan.ProjectDir)
	}

	if len(source.Before) > 0 || (len(source.After) > 0 && source.Timeout > 0) { // the timeout is not for the wait
		if err := e.awaitContactUnlessCanceled(ctx); err != nil {
			return err
		}
	}
	ctx, cancel := withTimeout(ctx, source.Timeout, "the checkout", "get_sources_timeout")
	defer cancel()
	err := e.checkOut(ctx, startFetching)
	for attempt := 2; err != nil && attempt <= source.Attempts; attempt++ {
		if !backoff.Sleep(ctx, checkoutRetryDelay) {
			break
		}
		e.log.Warnf("%v. Attempt %d of %d...", err, attempt, source.Attempts)
		err = e.checkOut(ctx, startFetching)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// checkOut makes one attempt at the checkout, with the hooks before and after it.
func (e *engine) checkOut(ctx context.Context, startFetching func()) error {
	if err := checkout.MakeTemplate(e.plan); err != nil {
		return err
	}
	state, err := e.runHooksBefore(ctx)
	if errors.Is(err, errExitedEarly) { // in gitlab-runner, git's commands follow in the same script
		e.log.Printf("Skipping the checkout: pre_get_sources_script has exited")
		return nil
	}
	if err != nil {
		return err
	}
	if state != nil {
		previous := syscall.Umask(state.umask)
		defer syscall.Umask(previous)
	}
	startFetching()
	if err := e.runGit(ctx); err != nil {
		return err
	}
	if len(e.plan.Source.After) == 0 {
		return nil
	}
	if err := e.awaitContactUnlessCanceled(ctx); err != nil {
		return err
	}
	hooks := e.newScript(e.plan.Source.After)
	hooks.Env = e.hookChanges.apply(hooks.Env)
	return e.withHelperAdvice(e.runScript(ctx, e.local, hooks))
}

// withHelperAdvice adds advice to a hook's error if the helper container lacks its shell. The job's image may well have it.
func (e *engine) withHelperAdvice(err error) error {
	if errors.Is(err, script.ErrNoPowerShell) && e.plan.Build.Image != "" {
		return job.Failf(gitlab.ConfigurationError, "%v of the helper container, where hooks run; set helper_image to an image that has pwsh and git", err)
	}
	return err
}

// runHooksBefore runs the pre_get_sources hooks, and records what they export. That is meant for git and for the hooks that follow it.
func (e *engine) runHooksBefore(ctx context.Context) (*shellState, error) {
	if len(e.plan.Source.Before) == 0 {
		return nil, nil
	}
	hooks := e.newScript(e.plan.Source.Before)
	state, err := e.runForState(ctx, e.local, hooks, e.plan.TempDir)
	if state != nil {
		e.hookChanges = changesBetween(slices.Concat(e.baseEnv, hooks.Env), state.env)
	}
	return state, e.withHelperAdvice(err)
}

// runGit checks out the job's commit, through an outage of the git server, and turns an error into the job's failure.
func (e *engine) runGit(ctx context.Context) error {
	work := checkout.Checkout{Plan: e.plan, Git: e.git(), Log: e.log, StallTimeout: checkout.DefaultStallTimeout}
	unavailable := func(err error) bool { return errors.Is(err, checkout.ErrUnavailable) }
	err := e.retryThroughOutage(ctx, e.log, unavailable, func() error { return work.Run(ctx) })
	switch {
	case err == nil, errors.Is(err, checkout.ErrNoGit):
		return err
	case unavailable(err):
		return job.Failf(gitlab.DependencyFailure, "%v", err)
	}
	failure := &job.Failure{Reason: gitlab.ScriptFailure, ExitCode: 1, Message: err.Error()}
	if tooLarge := explainOversizedEnv(work.Git.Env); tooLarge != "" && errors.Is(err, syscall.E2BIG) {
		failure.Message += ": " + tooLarge
	}
	return failure
}

// git returns a git for the project folder, with the job's variables and what the hooks exported.
func (e *engine) git() checkout.Git {
	env := slices.Concat(e.baseEnv, proxyVariables(e.plan.GitLab.Proxy), e.environment())
	return checkout.Git{
		Dir:        e.plan.ProjectDir,
		ConfigFile: checkout.ConfigFile(e.plan),
		Env:        script.FilterEnv(e.hookChanges.apply(env)),
		Stdout:     e.stdout,
		Stderr:     e.stderr,
		Guard:      e.backend.processGuard(),
	}
}

// proxyVariables returns the "KEY=value" entries that make git use the proxy.
func proxyVariables(proxy gitlab.Proxy) []string {
	var env []string
	if proxy.HTTP != "" {
		env = append(env, "http_proxy="+proxy.HTTP)
	}
	if proxy.HTTPS != "" {
		env = append(env, "https_proxy="+proxy.HTTPS)
	}
	if proxy.Except != "" {
		env = append(env, "no_proxy="+proxy.Except)
	}
	return env
}
