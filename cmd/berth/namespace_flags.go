package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/berth-ci/berth/internal/config"
)

var errNeedsNamespace = errors.New("--context and --kubeconfig need --namespace, which is that of the managers' pods")

// addNamespaceFlags adds the flags that say where the managers' pods are.
func addNamespaceFlags(cmd *cobra.Command, cluster *config.Kubernetes) {
	set := cmd.Flags()
	set.StringVar(&cluster.Namespace, "namespace", "", "the `namespace` of the managers' pods; no config is read")
	set.StringVar(&cluster.Context, "context", "", "the kubeconfig's `context` for their cluster")
	set.StringVar(&cluster.Kubeconfig, "kubeconfig", "", "the kubeconfig `file` (default: as for kubectl)")
}
