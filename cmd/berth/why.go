package main

import (
	"encoding/json"
	"errors"

	"github.com/spf13/cobra"

	"github.com/berth-ci/berth/internal/status"
)

func newWhyCommand() *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use:   "why JOB [ADDRESS...]",
		Short: "Say where a job is, and why it waits or has failed",
		Long: `Why asks the managers about a job, which is named by its id or its URL. It shows where the
job is or was, its timeline, its size and use, and why it waits or has failed. If no manager
knows the job, it says how far back they remember, and which limit keeps each runner from
asking GitLab for jobs.

It finds the managers as "berth status" does. The exit status is 1 if one does not answer.`,
		Example: `  berth why 1234 --namespace ci
  berth why 1234
  berth why https://gitlab.example.com/group/app/-/jobs/1234 berth.ci.svc`,
	}
	searchFlags := addManagerSearchFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkFormat(format); err != nil {
			return err
		}
		if len(args) == 0 {
			return errors.New("name a job by its id or its URL, as in: berth why 1234")
		}
		ref, err := status.ParseJobRef(args[0])
		if err != nil {
			return err
		}
		search, err := searchFlags.open(args[1:])
		if err != nil {
			return err
		}
		answers, err := search.ask(cmd.Context(), status.LookupPath(ref), cmd.ErrOrStderr())
		if err != nil {
			return err
		}
		explanation := status.Explain(answers.Answers, ref)
		if format == "json" {
			return errors.Join(json.NewEncoder(cmd.OutOrStdout()).Encode(explanation), answers.Missing())
		}
		return errors.Join(status.WriteExplanation(cmd.OutOrStdout(), explanation), answers.Missing())
	}
	cmd.Flags().StringVar(&format, "format", "text", "text or json")
	completeWith(cmd, "format", "text", "json")
	return cmd
}
