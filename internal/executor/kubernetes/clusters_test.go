package kubernetes

import (
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
)

func TestMoreNamespacesConnectThanTheRateLimitAllowsWithinOneTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clusters := NewClusters(slog.New(slog.DiscardHandler), prometheus.NewRegistry())
		clusters.UseTransport(kubefake.NewServer().Connect())
		address := func(namespace string) kubeapi.Address {
			return kubeapi.AddressOf(&config.Kubernetes{Host: "http://cluster.invalid", Namespace: namespace})
		}
		client, err := clusters.dialer.Dial(address("ci"))
		must(t, err)
		client.SetRate(40, 1)
		var cells errgroup.Group
		for number := range 100 {
			cells.Go(func() error {
				_, release, err := clusters.acquireCache(t.Context(), address(fmt.Sprint("ci-", number)))
				if err == nil {
					release()
				}
				return err
			})
		}
		must(t, cells.Wait())
	})
}
