package main

import (
	"errors"
	"fmt"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/kubeconfig"
	"github.com/berth-ci/berth/internal/operator"
	"github.com/berth-ci/berth/internal/registry"
)

func newOperatorCommand(g *globals) *cobra.Command {
	var options operator.Options
	cmd := &cobra.Command{
		Use:   "operator",
		Short: "Run managers for Runner and MultiRunner objects",
		Long: `Operator serves the Runner and MultiRunner kinds of gitlab.k8s.alekc.dev/v1beta2 in every
namespace but its own. It finds its cluster, and that namespace, by $KUBECONFIG or
~/.kube/config, or else as the pod that it runs in. The chart installs it.`,
		Example: `  berth operator --image registry.example.com/berth:0.1.0 --allowed-build-namespaces ci,builds`,
		Args:    noArguments,
	}
	set := cmd.Flags()
	set.StringVar(&options.Image, "image", "", "Berth's `image`, for managers that name none")
	set.StringSliceVar(&options.PullSecrets, "image-pull-secrets", nil, "the `Secrets` in the operator's namespace whose logins for that image are copied to the managers that use it")
	set.StringSliceVar(&options.BuildNamespaces, "allowed-build-namespaces", nil, "the `namespaces` in which any object may run jobs besides its own, or * for all")
	set.StringVar(&options.MetricsAddress, "metrics-bind-address", ":8080", "serve /metrics at this `host:port`, or 0 for nowhere")
	set.StringVar(&options.HealthAddress, "health-probe-bind-address", ":8081", "serve /healthz and /readyz at this `host:port`, or 0 for nowhere")
	set.BoolVar(&options.LeaderElection, "leader-elect", false, "act only while holding a Lease, so that several can run")
	fromVariable(set, "image", config.AgentImageVariable)
	fromVariable(set, "image-pull-secrets", registry.PullSecretsVariable)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if options.Image == "" {
			return errors.New("name Berth's image with --image or $" + config.AgentImageVariable)
		}
		found := kubeconfig.New("", "")
		cluster, err := found.ClientConfig()
		if err == nil {
			options.OperatorNamespace, err = found.Namespace()
		}
		if err != nil {
			return fmt.Errorf("finding the cluster: %w", err)
		}
		cluster.QPS = 50
		cluster.Burst = 100
		log := g.logger(nil)
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, syscall.SIGINT)
		defer stop()
		return operator.Run(ctx, cluster, options, log)
	}
	return cmd
}
