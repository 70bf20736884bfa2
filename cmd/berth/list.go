package main

import (
	"github.com/spf13/cobra"

	"github.com/berth-ci/berth/internal/register"
)

func newListCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the runners in the config",
		Long:  "Print each runner's name, executor and URL, and the start of its token. It does not contact GitLab.",
		Example: `  berth list
  berth list --config ./config.toml`,
		Args: noArguments,
	}
	path := configFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return register.List(cmd.OutOrStdout(), g.logger(nil), *path)
	}
	return cmd
}
