package formats

import (
	"os"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/berth-ci/berth/internal/executor/kubernetes/pauselease"
	"github.com/berth-ci/berth/internal/pause"
)

var storedPause = pause.Pause{Target: pause.Target{Runner: "linux", Cell: "eu-1"}, By: "admin", Reason: "the cluster is down", Since: accepted}

func readPauses(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/pauses-v1/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestThePausesBesideAConfigAreReadWhole(t *testing.T) {
	pauses, err := pause.FileBeside("testdata/pauses-v1/config.toml").List(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	expectEqual(t, pauses, pause.List{storedPause})
	written, err := pause.Encode(pauses)
	if err != nil {
		t.Fatal(err)
	}
	expectEqual(t, decode[any](t, written), decode[any](t, readPauses(t, "berth-pauses.json")))
}

func TestAPausesLeaseIsReadWhole(t *testing.T) {
	stored := readPauses(t, "lease.json")
	found, err := pauselease.Decode(decode[*coordinationv1.Lease](t, stored))
	if err != nil {
		t.Fatal(err)
	}
	expectEqual(t, found, storedPause)
	lease, err := pauselease.Encode(found)
	if err != nil {
		t.Fatal(err)
	}
	expectWrittenAs(t, lease, stored)
}
