package main

import (
	"errors"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/berth-ci/berth/internal/register"
)

func newResetTokenCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reset-token",
		Short: "Replace a runner's token in GitLab and in the config",
		Long: `Ask GitLab for a new token, and save it in the config. A manager that uses this file loads it by itself.

The old token stops working at once, also for managers that have it in another file.`,
		Example: `  berth reset-token --name build-1
  berth reset-token --all-runners
  berth reset-token --name build-1 --pat "$ACCESS_TOKEN"    # if the token has expired`,
		Args: noArguments,
	}
	path := configFlag(cmd)
	filter := filterFlags(cmd)
	cmd.Flags().Int64VarP(&filter.ID, "id", "i", 0, "only the runner with this id")
	all := cmd.Flags().Bool("all-runners", false, "every runner in the config")
	accessToken := cmd.Flags().String("pat", "", "a user's access `token` with the scope manage_runner, to use in place of the old token")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case *all && *filter != register.Filter{}:
			return errors.New("give either --all-runners, or flags that choose one runner")
		case !*all && filter.Name == "" && filter.Token == "" && filter.ID == 0:
			return errors.New("say which runner with --name, --id or --token, or pass --all-runners")
		}
		// A signal must not end the process between GitLab's answer and the save.
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		return register.ResetTokens(ctx, cmd.OutOrStdout(), g.logger(nil), *path, *filter, *accessToken)
	}
	return cmd
}
