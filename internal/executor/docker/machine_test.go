package docker

import (
	"fmt"
	"io"
	"testing"
	"testing/synctest"

	"github.com/moby/moby/api/types/volume"
)

func TestTheHostAgentsContainerLastsAsLongAsItsConnection(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		conn, err := d.open().StartHostAgent(t.Context())
		must(t, err)
		fmt.Fprint(conn, "hello")
		echo, err := io.ReadAll(io.LimitReader(conn, 5))
		must(t, err)
		equal(t, "the echo", string(echo), "hello")
		d.edit(func() { equal(t, "containers", len(d.containers), 2) })

		must(t, conn.Close())
		synctest.Wait()
		d.edit(func() {
			equal(t, "containers", len(d.containers), 1)
			equal(t, "whether the machine's volume stays", d.hasVolumeLocked("berth-machine"), true)
		})
	})
}

func TestHoldsIsTrueFromPlaceUntilRemove(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		m := d.open()
		holds := func(id int64) bool {
			held, err := m.HasJob(t.Context(), id)
			must(t, err)
			return held
		}
		placed, err := m.place()
		must(t, err)
		equal(t, "the job and another", []bool{holds(jobID), holds(jobID + 1)}, []bool{true, false})
		must(t, placed.Remove(t.Context()))
		equal(t, "the job after Remove", holds(jobID), false)
	})
}

func TestGitLabRunnersVolumesShowOnlyThatItHasHadAJob(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		m := d.open()
		serves := func(ever bool) bool {
			found, err := m.UsedByGitLabRunner(t.Context(), ever)
			must(t, err)
			return found
		}
		equal(t, "a new daemon", []bool{serves(false), serves(true)}, []bool{false, false})
		d.edit(func() {
			d.volumes = append(d.volumes, volume.Volume{Name: "cache", Labels: map[string]string{"com.gitlab.gitlab-runner.managed": "true"}})
		})
		equal(t, "a daemon with a cache volume", []bool{serves(false), serves(true)}, []bool{false, true})
	})
}
