package main

import (
	"errors"
	"fmt"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/debug"
)

// commandExitError is the exit code of a command that has run in a job. It becomes berth's own, with no message.
type commandExitError int

func (code commandExitError) Error() string { return "exit code " + strconv.Itoa(int(code)) }

type debugFlags struct {
	search           debug.Search
	configPath, name string
}

func newDebugCommand(g *globals) *cobra.Command {
	var flags debugFlags
	cmd := &cobra.Command{
		Use:   "debug JOB [-- COMMAND...]",
		Short: "Open a shell in a running job, or in a failed one that is kept",
		Long: `Debug opens a shell with the job's folder and variables, or runs a command there. JOB is
the job's id in GitLab. It looks on this host, then on the Docker daemon of $DOCKER_HOST,
and then in the cluster of your kubeconfig. It uses your own rights, and asks no manager.

The exit status is that of the shell or the command.`,
		Example: `  berth debug 8731
  berth debug 8731 --namespace ci
  berth debug 8731 -- cat build/test.log`,
		RunE: func(cmd *cobra.Command, args []string) error { return runDebug(cmd, g, flags, args) },
	}
	set := cmd.Flags()
	set.StringVar(&flags.search.Executor, "executor", "", "look only there: shell, docker or kubernetes")
	set.StringVarP(&flags.search.Namespace, "namespace", "n", "", "the pod's namespace (default: the context's, and then all)")
	set.StringVar(&flags.search.Context, "context", "", "the kubeconfig's context (default: the current one)")
	set.StringVar(&flags.search.Kubeconfig, "kubeconfig", "", "the kubeconfig `file` (default: $KUBECONFIG, or ~/.kube/config)")
	set.StringVarP(&flags.configPath, "config", "c", "", "look in the daemons and clusters of this runner config `file`, with its credentials")
	set.StringVar(&flags.name, "name", "", "the pod, container or name on the host, if jobs of several GitLab instances have the id")
	completeWith(cmd, "executor", debug.Executors...)
	return cmd
}

func runDebug(cmd *cobra.Command, g *globals, flags debugFlags, args []string) error {
	jobID, command, err := parseDebugArguments(args, cmd.ArgsLenAtDash())
	if err != nil {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	}
	places, err := flags.places(g)
	if err != nil {
		return err
	}
	// The caller's terminal must be restored first.
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	found, err := debug.Find(ctx, places, jobID, flags.name)
	if err != nil {
		return err
	}
	code, err := found.Run(ctx, command, debug.Streams{In: cmd.InOrStdin(), Out: cmd.OutOrStdout(), Err: cmd.ErrOrStderr()})
	if err == nil && code != 0 {
		return commandExitError(code)
	}
	return err
}

// parseDebugArguments splits the arguments, of which beforeDash come before "--". That is -1 if there is no such word.
func parseDebugArguments(args []string, beforeDash int) (jobID int64, command []string, err error) {
	if beforeDash < 0 {
		beforeDash = len(args)
	}
	if beforeDash != 1 {
		return 0, nil, errors.New("debug takes one job's id, and any command after --")
	}
	if jobID, err = strconv.ParseInt(args[0], 10, 64); err != nil || jobID < 1 {
		return 0, nil, errors.New("JOB must be the job's id, which is the number that ends its address in GitLab")
	}
	return jobID, args[1:], nil
}

func (f debugFlags) places(g *globals) ([]debug.Place, error) {
	search := f.search
	if search.Executor != "" && !slices.Contains(debug.Executors, search.Executor) {
		return nil, fmt.Errorf("--executor must be one of %s, not %q", strings.Join(debug.Executors, ", "), search.Executor)
	}
	if f.configPath != "" {
		data, err := config.Read(f.configPath)
		if err != nil {
			return nil, err
		}
		if search.Config, _, err = config.Parse(f.configPath, data); err != nil {
			return nil, err
		}
	}
	places := search.Places(g.logger(nil))
	if len(places) == 0 {
		return nil, fmt.Errorf("%s has no entry with such an executor. For a job on a pool's machine or an SSH host, run berth debug there", f.configPath)
	}
	return places, nil
}
