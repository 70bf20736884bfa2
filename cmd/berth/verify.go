package main

import (
	"github.com/spf13/cobra"

	"github.com/berth-ci/berth/internal/register"
)

func newVerifyCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check the runners' tokens with GitLab",
		Long: `Ask GitLab whether each runner's token is valid. It takes no job.
The exit status is 1 if GitLab rejects a token or cannot be reached.`,
		Example: `  berth verify
  berth verify --name build-1
  berth verify --delete    # remove the entries that GitLab rejects`,
		Args: noArguments,
	}
	path := configFlag(cmd)
	filter := filterFlags(cmd)
	prune := cmd.Flags().Bool("delete", false, "remove the entries whose token GitLab rejects")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return register.Verify(cmd.Context(), g.logger(nil), *path, *filter, *prune)
	}
	return cmd
}

func filterFlags(cmd *cobra.Command) *register.Filter {
	var filter register.Filter
	cmd.Flags().StringVarP(&filter.Name, "name", "n", "", "only the runner with this name")
	cmd.Flags().StringVarP(&filter.URL, "url", "u", "", "only a runner of this GitLab")
	cmd.Flags().StringVarP(&filter.Token, "token", "t", "", "only the runner with this token")
	return &filter
}
