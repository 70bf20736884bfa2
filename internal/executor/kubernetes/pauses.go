package kubernetes

import (
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/pauselease"
)

// PauseStore returns the pauses of the managers in a namespace. It makes no call.
func (c *Clusters) PauseStore(namespace kubeapi.Address) (pauselease.Store, error) {
	client, err := c.dialer.Dial(namespace)
	return pauselease.Store{Client: client}, err
}
