// Package kubeconfig finds a cluster and its credentials as kubectl does.
package kubeconfig

import (
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	// It registers the auth-provider oidc. For gcp and azure, which were removed, its errors name the exec plugins to use.
	_ "k8s.io/client-go/plugin/pkg/client/auth"
)

// Loader finds a cluster's address and credentials. It reads the kubeconfig on first use.
type Loader struct{ found clientcmd.ClientConfig }

// New returns a Loader for the file, or else for $KUBECONFIG, ~/.kube/config or the pod's own service account.
// An empty context means the current one.
func New(file, context string) Loader {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = file
	rules.MigrationRules = nil
	return Loader{clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: context})}
}

// ClientConfig returns the cluster's REST config. If no cluster is configured, its error satisfies clientcmd.IsEmptyConfig.
func (l Loader) ClientConfig() (*rest.Config, error) {
	cluster, err := l.found.ClientConfig()
	if err == nil && cluster.AuthConfigPersister != nil {
		cluster.AuthConfigPersister = optionalPersister{cluster.AuthConfigPersister}
	}
	return cluster, err
}

// Namespace returns the namespace of the context, or of the pod.
func (l Loader) Namespace() (string, error) {
	namespace, _, err := l.found.Namespace()
	return namespace, err
}

// optionalPersister ignores a failure to write refreshed tokens back, so that the kubeconfig may be read-only, as a mounted
// Secret is. client-go would otherwise drop those tokens.
type optionalPersister struct {
	file rest.AuthProviderConfigPersister
}

func (p optionalPersister) Persist(settings map[string]string) error {
	if err := p.file.Persist(settings); err != nil {
		klog.InfoS("The refreshed OIDC tokens could not be written to the kubeconfig, and are kept in memory", "error", err)
	}
	return nil
}
