package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/berth-ci/berth/internal/register"
)

func newUnregisterCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "unregister",
		Short: "Remove a runner from GitLab and from the config",
		Long: `Remove a runner from GitLab, then its entry from the config.

With a glrt- token only this manager is removed: the runner and its token stay in GitLab.
With any other token the runner is deleted, for every manager that uses it.`,
		Example: `  berth unregister --name build-1
  berth unregister --all-runners`,
		Args: noArguments,
	}
	path := configFlag(cmd)
	filter := filterFlags(cmd)
	all := cmd.Flags().Bool("all-runners", false, "every runner in the config, whatever --url and --token say")
	fromVariable(cmd.Flags(), "url", "CI_SERVER_URL")
	fromVariable(cmd.Flags(), "token", "CI_SERVER_TOKEN")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case *all && filter.Name != "":
			return errors.New("give either --name or --all-runners")
		case *all:
			*filter = register.Filter{}
		case filter.Name == "" && filter.Token == "":
			return errors.New("say which runner with --name or --token, or pass --all-runners")
		}
		return register.Unregister(cmd.Context(), g.logger(nil), *path, *filter)
	}
	return cmd
}
