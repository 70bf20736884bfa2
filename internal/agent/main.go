// Package agent runs one job from its Plan, and reports to GitLab by itself.
// There is one engine, and executors differ only in the backend that they give it: a host, a pod or Docker.
// On the custom executor the backend is the host, and the workspace is in the driver's environment.
//
// A job goes from Main through execute, which connects to GitLab, to runStages, and ends in report.
package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/berth-ci/berth/internal/hostagent"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/version"
)

const help = `berth-agent runs one GitLab job. A Berth manager starts it as one of:

  helper    in a pod: run the job, with its scripts in the build container
  docker    the same, on Docker
  warm      in a warm pod: wait for a job, and then be its helper; warm-build does so for the build container
  build     in the build container: run the helper's scripts
  enter     on Docker: do that under the image's entrypoint, once the job is ready for it
  feed      in a pod: write the command that does that to the input of the image's entrypoint
  exec      on Docker: become a service's entrypoint, with the variables that hold secrets
  install   in a pod: copy this program to the shared volume
  beacon    on Docker: live for as long as a manager writes to standard input
  keeper    on a pool's machine: keep track of its jobs, in the folder that follows, for the manager at standard input
  stage     in a custom executor's environment: run the one stage that standard input asks for
  debug     in the build container, or with --job on a host: become a shell with the job's folder and variables, or the command after --
  terminal  run that shell on a TTY until standard input ends, for the web terminal; on a host, the job's name follows
  host      run the job on this host; the plan is standard input, and the outcome goes to descriptor 3`

// Main runs the agent with its command-line arguments, and returns the exit status.
func Main(args []string) int {
	// Catching these, unlike ignoring them, is not passed on to scripts.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer stop()

	var role string
	if len(args) > 0 {
		role = args[0]
	}
	var err error
	if slices.Contains([]string{"build", "enter", "feed"}, role) {
		if err = markBuildStarted(); err != nil {
			return exitStatus(err)
		}
	}
	switch role {
	case "helper":
		err = runInPod(ctx, false)
	case "warm":
		err = runWarmHelper(ctx)
	case "warm-build":
		err = runWarmBuild(ctx)
	case "docker":
		err = runOnDocker(ctx)
	case "enter":
		err = execEntrypoint(ctx)
	case "feed":
		err = startInEntrypointShell(ctx)
	case "exec":
		err = execService()
	case "keeper":
		dir := "."
		if len(args) > 1 {
			dir = args[1]
		}
		err = hostagent.Serve(ctx, dir, os.Stdin, os.Stdout)
	case "agent": // as the shell executor starts it
		return Main(args[1:])
	case "beacon":
		runHeartbeat(ctx)
	case "build":
		err = runBuild(ctx)
	case "install":
		err = installAgent()
	case "host":
		err = runHost(ctx)
	case "terminal":
		err = runTerminal(ctx, args[1:])
	case "debug":
		stop() // the shell gets the signals that come from now on
		err = execDebugShell(args[1:])
	case "stage":
		err = runInGuest(ctx, os.Stdin, os.Stdout)
	case "--version":
		fmt.Println("berth-agent", version.String())
	default:
		fmt.Fprintln(os.Stderr, help)
		return 2
	}
	return exitStatus(err)
}

// exitStatus returns the status for a role's error, which it prints.
func exitStatus(err error) int {
	if err == nil {
		return 0
	}
	if !errors.Is(err, errStageFailed) {
		fmt.Fprintln(os.Stderr, "berth-agent:", err)
	}
	if errors.Is(err, errUnstarted) {
		return job.ExitUnstarted
	}
	if errors.Is(err, errCommandNotFound) {
		return exitCommandNotFound
	}
	return 1
}

// run decodes a plan and runs it on the backend that newBackend returns. When ctx ends, the job is interrupted.
func run(ctx context.Context, encodedPlan io.Reader, newBackend func(*job.Plan) (backend, error)) job.Outcome {
	plan, err := job.DecodePlan(encodedPlan)
	if err != nil {
		return job.Outcome{Failure: job.AsFailure(err)}
	}
	backend, err := newBackend(plan)
	if err != nil {
		return job.Outcome{Failure: job.AsFailure(err)}
	}
	outcome := execute(ctx, plan, backend)
	if outcome.Failure != nil { // the outcome can be read by whoever may see the pod
		outcome.Failure.Message = plan.Record.Mask(outcome.Failure.Message)
	}
	return outcome
}
