package docker

import (
	"net/http"
	"testing"
)

func TestAJobsNetworkTakesTheMTUOfTheBridge(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		d.loseReply("inspect bridge")
		running := d.open().start(withService)
		d.edit(func() { equal(t, "the MTU", d.networks[0].Options["com.docker.network.driver.mtu"], "1460") })
		running.succeed()
	})
}

func TestAJobGetsItsNetworkFromADaemonThatShowsNoBridge(t *testing.T) {
	for _, status := range []int{http.StatusNotFound, http.StatusForbidden} {
		onDocker(t, func(t *testing.T, d *fakeDaemon) {
			d.intercept("inspect bridge", always, func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) { refuse(w, status, "no bridge") })
			d.open().start(withService).succeed()
			equal(t, "networks created", d.count("create network"), 1)
		})
	}
}
