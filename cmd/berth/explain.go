package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-ci/berth/internal/check"
	"github.com/berth-ci/berth/internal/gitlab"
)

func newExplainCommand() *cobra.Command {
	var (
		question   check.SampleJob
		variables  []string
		deployment check.Deployment
	)
	cmd := &cobra.Command{
		Use:   "explain [FILE]",
		Short: "Show the pod that a job would get, a pool's week, or a fleet's capacity",
		Long: `Explain prints, as YAML, the pod that a config would give a job with that image and those
variables. Comments say which overrides apply, which are ignored, and why the job would
fail, in which case the exit status is 1. It calls neither GitLab nor the cluster.
It takes the same files as check: a config, a template, Helm values or a Runner manifest.

For an entry with machines, it draws how many stay idle in each hour of the week.

With --replicas it prints how many jobs that many managers can run, and which limit binds.`,
		Example: `  berth explain config.toml
  berth explain config.toml --image golang:1.26 --service postgres:17
  berth explain values.yaml --var KUBERNETES_MEMORY_REQUEST=8Gi
  berth explain config.toml --replicas 3 --other-requests 10`,
		Args: cobra.MaximumNArgs(1),
	}
	path := configFlag(cmd)
	set := cmd.Flags()
	set.StringVarP(&question.Name, "name", "n", "", "the runner entry of this `name`, where there are several")
	set.StringVar(&question.Cell, "cell", "", "the cell of this `name` (default: the entry's first)")
	set.IntVar(&deployment.Replicas, "replicas", 0, "show the capacity of this `many` managers")
	set.IntVar(&deployment.OtherRequests, "other-requests", 0, "the request_concurrency of all other managers on the same token, as a `sum`")
	set.StringVar(&question.Image, "image", "", "the job's `image` (default: the config's)")
	set.StringArrayVar(&question.Services, "service", nil, "a service's `image`; repeat it for more")
	set.StringArrayVar(&variables, "var", nil, "a job's variable, as `NAME=value`; repeat it for more")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for _, pair := range variables {
			name, value, found := strings.Cut(pair, "=")
			if !found || name == "" {
				return errors.New("--var takes NAME=value")
			}
			question.Variables = append(question.Variables, gitlab.Variable{Key: name, Value: value, Public: true})
		}
		if len(args) > 0 {
			path = &args[0]
		}
		if set.Changed("replicas") || set.Changed("other-requests") {
			const most = 100_000
			if deployment.Replicas < 1 || deployment.Replicas > most || deployment.OtherRequests < 0 || deployment.OtherRequests > most {
				return fmt.Errorf("--replicas must be from 1 to %d, and --other-requests from 0 to as many", most)
			}
			return check.ReadFile(*path).ExplainCapacity(cmd.OutOrStdout(), question.Name, deployment)
		}
		return check.ReadFile(*path).Explain(cmd.OutOrStdout(), question)
	}
	return cmd
}
