package kubeapi

import (
	"errors"
	"fmt"
	"os"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/transport"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/kubeconfig"
)

// Address is a namespace, its cluster and the credentials for it. Runner entries with the same address share their watches.
type Address struct {
	host, caFile, certFile, keyFile, bearerToken string
	kubeconfig, context                          string
	namespace                                    string
	// inCluster is true for the pod's own cluster and service account, whatever KUBECONFIG says.
	inCluster bool
	Scope     WatchScope
}

// WatchScope says what the cache of an address watches.
type WatchScope int

const (
	// OwnNamespace watches the pods and Leases of the runner's namespace.
	OwnNamespace WatchScope = iota
	// AllNamespaces is OwnNamespace, and the pods of all other namespaces if the manager may see them.
	AllNamespaces
	// JobNamespace watches only the pods of a namespace that a job has chosen.
	JobNamespace
	// LeasesOnly watches only the Leases, for a journal in a namespace that has no job.
	LeasesOnly
)

// AddressOf returns the address of a runner entry's namespace.
func AddressOf(settings *config.Kubernetes) Address {
	target := Address{
		host:        settings.Host,
		caFile:      settings.CAFile,
		certFile:    settings.CertFile,
		keyFile:     settings.KeyFile,
		bearerToken: settings.BearerToken,
		kubeconfig:  settings.Kubeconfig,
		context:     settings.Context,
		namespace:   settings.Namespace,
		Scope:       OwnNamespace,
	}
	if settings.NamespacePerJob || settings.NamespaceOverwriteAllowed != "" {
		target.Scope = AllNamespaces
	}
	return target
}

// podNamespaceFile is mounted with a pod's service account token.
const podNamespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

// AddressOfOwnPod returns the address of the namespace that this process runs in.
func AddressOfOwnPod() (Address, error) {
	namespace, err := os.ReadFile(podNamespaceFile)
	if err != nil {
		return Address{}, fmt.Errorf("the pod has no service account token: %w", err)
	}
	return Address{namespace: string(namespace), inCluster: true}, nil
}

// ForJobNamespace returns the address of a job's namespace, with the job's own token in place of all other credentials if it has one.
func (a Address) ForJobNamespace(namespace, token string) Address {
	a.namespace = namespace
	a.Scope = JobNamespace
	if token != "" {
		a.bearerToken = token
		a.certFile = ""
		a.keyFile = ""
	}
	return a
}

// restConfig returns client-go's config for the address: from host if that is set, or else from a kubeconfig or the manager's pod.
func (a Address) restConfig() (*rest.Config, error) {
	if a.host != "" {
		return &rest.Config{
			Host:            a.host,
			BearerToken:     a.bearerToken,
			TLSClientConfig: rest.TLSClientConfig{CAFile: a.caFile, CertFile: a.certFile, KeyFile: a.keyFile},
		}, nil
	}
	load := kubeconfig.New(a.kubeconfig, a.context).ClientConfig
	if a.inCluster {
		load = rest.InClusterConfig
	}
	found, err := load()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured: run the manager in a pod, set KUBECONFIG, or set kubeconfig or host in [runners.kubernetes]")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	if a.bearerToken != "" {
		found = rest.AnonymousClientConfig(found)
		found.BearerToken = a.bearerToken
	}
	if found.BearerTokenFile != "" { // by itself, client-go would go on with a void token for up to a minute
		found.Wrap(transport.ResettableTokenSourceWrapTransport(transport.NewCachedFileTokenSource(found.BearerTokenFile)))
		found.BearerToken = ""
		found.BearerTokenFile = ""
	}
	return found, nil
}
