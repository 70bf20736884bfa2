package kubernetes

import (
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
)

func TestAWatchResumesAfterAnOutageWithoutAList(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager()
		running := m.run(1)
		m.requests()
		m.api.Disconnect()
		advance(time.Second)
		wantError(t, m.Ready(), "the view of cluster http://cluster.invalid is stale")
		c.finish(1, succeeded)
		running.wantStillWaiting()

		m.api.Reconnect()
		wantEqual(t, "the outcome", running.result(), succeeded)
		advance(5 * time.Second)
		must(t, m.Ready())
		wantEqual(t, "the lists", count(m.requests(), "list pods"), 0)
	})
}

func TestAWatchThatIsTooOldIsFollowedByOneList(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager()
		running := m.run(1)
		m.requests()
		m.api.Disconnect()
		c.finish(1, succeeded)
		c.Compact()
		m.api.Reconnect()

		wantEqual(t, "the outcome", running.result(), succeeded)
		advance(time.Minute)
		must(t, m.Ready())
		wantEqual(t, "the lists", count(m.requests(), "list pods"), 1)
	})
}

func TestAWatchThatTheServerEndsOnTimeIsNoOutage(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.startManager()
		m.requests()
		for range 11 * 60 {
			advance(time.Second)
			must(t, m.Ready())
		}
		requests := m.requests()
		if watches := count(requests, "watch pods"); watches < 1 || watches > 2 {
			t.Errorf("%d watches began in 11 minutes", watches)
		}
		wantEqual(t, "the lists", count(requests, "list pods"), 0)
	})
}

func TestAWatchThatIsNeverAnsweredIsGivenUp(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		m := c.newManager()
		m.api.Inject(kubefake.Fault{Request: "watch pods", Times: 1, Hang: true})
		running := m.open().run(1)
		began := time.Now()
		c.complete(running)
		if took := time.Since(began); took > kubeapi.CallTimeout {
			t.Errorf("the job's end was seen after %s", took)
		}
	})
}

func TestAJobIsNotTimedOutWhileItsPodCannotBeSeen(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		c.pauseKubelet()
		m := c.startManager("poll_timeout = 20")
		running := m.run(1)
		m.api.Disconnect()
		c.resumeKubelet()
		advance(time.Minute)
		m.api.Reconnect()
		advance(time.Minute)
		running.wantStillWaiting()
		c.complete(running)
	})
}
