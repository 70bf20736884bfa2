package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// fleetEntry ends on line 10.
const fleetEntry = `agent_image = "berth:1"
[[runners]]
url = "https://gitlab.example.com"
token = "glrt-SECRET"
executor = "kubernetes"
environment = ["NUMBER=${CELL}"]
[runners.kubernetes]
memory_request = "8Gi"
image_pull_secrets = ["a", "b"]
node_selector = {pool = "ci", Zone = "x"}
`

func TestACellIsLaidOverItsRunner(t *testing.T) {
	t.Setenv("CELL", "from the environment")
	t.Setenv("PROJECT_2", "second")
	t.Setenv("PROJECT_1", "first")
	places := mustParse(t, fleetEntry+`
[runners.machine]
MachineDriver = "google"
MachineName = "ci-%s"
[[runners.cells]]
name = "gvisor"
limit = 240
[runners.cells.kubernetes]
Image_Pull_Secrets = ["c"]
node_selector = {pool = "sandbox", zone = "y"}
[[runners.cells]]
name = "vms"
executor = "docker+machine"
count = 2
paused = true
machine.machineoptions = ["google-project=${PROJECT_${CELL}}-${CELL}"]
[[runners.cells]]
name = "plain"
`).Runners[0].ResolvedCells()

	var got []string
	for _, p := range places {
		k := p.Kubernetes
		got = append(got, fmt.Sprintln(p.Cell, p.Executor, p.Limit, p.Token, p.Environment, k.MemoryRequest, k.ImagePullSecrets, k.NodeSelector, p.Machine.Driver, p.Machine.Options))
	}
	if diff := cmp.Diff([]string{
		"{gvisor 0 false} kubernetes 240 glrt-SECRET [NUMBER=1] 8Gi [c] map[Zone:x pool:sandbox zone:y]  []\n",
		"{vms-1 1 true} docker+machine 0 glrt-SECRET [NUMBER=1]  [] map[] google [google-project=first-1]\n",
		"{vms-2 1 true} docker+machine 0 glrt-SECRET [NUMBER=2]  [] map[] google [google-project=second-2]\n",
		"{plain 2 false} kubernetes 0 glrt-SECRET [NUMBER=1] 8Gi [a b] map[Zone:x pool:ci]  []\n",
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestAMistakeInCellsIsReportedOnceAndWhereItIs(t *testing.T) {
	const cell = "[[runners.cells]]\nname = 'a'\n"
	for text, want := range map[string]string{
		cell + "count = 9\nkubernetes.memory_limit = 'much'": "14 runners.cells.kubernetes.memory_limit invalid-value",
		cell + "count = 9\nkubernetes.namespaec = 'ci'":      "14 runners.cells.kubernetes.namespaec unknown-key",
		"poll_timeout = -1\n" + cell + "count = 9":           "11 runners.kubernetes.poll_timeout invalid-value",
		"namespaec = 'ci'\n" + cell + "count = 9":            "11 runners.kubernetes.namespaec unknown-key",
		cell + "token = 'other'":                             "13 runners.cells.token unknown-key",
		cell + "limit = -1":                                  "13 runners.cells.limit invalid-value",
		cell + "executor = 'shell'":                          "7 runners.kubernetes no-effect",
		cell + "docker.image = 'alpine'":                     "13 runners.cells.docker no-effect",
		cell + "count = 0":                                   "13 runners.cells.count invalid-value",
		cell + "count = 1000000000":                          "13 runners.cells.count invalid-value",
		cell + "count = 2\n[[runners.cells]]\nname = 'a-2'":  "15 runners.cells.name duplicate",
		"[[runners.cells]]\nname = 'a b'":                    "12 runners.cells.name invalid-value",
		"[[runners.cells]]\nlimit = 1":                       "11 runners.cells.name missing",
		"[runners.cells]\nname = 'a'":                        "11 runners.cells wrong-type",
		cell + "kubernetes = 'gvisor'":                       "13 runners.cells.kubernetes wrong-type",
	} {
		var got []string
		for _, f := range findingsOf(Parse("config.toml", []byte(fleetEntry+text))) {
			got = append(got, fmt.Sprint(f.Line, " ", f.Key, " ", f.Code))
		}
		if strings.Join(got, "; ") != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
