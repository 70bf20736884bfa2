package check

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const fleet = `concurrent = 1000
agent_image = "berth:1"
[[runners]]
name = "fleet"
url = "https://gitlab.example.com"
token = "glrt-SECRET-SECRET"
executor = "kubernetes"
request_concurrency = 10
[[runners.cells]]
name = "gvisor"
limit = 240
[[runners.cells]]
name = "vms"
executor = "docker+machine"
count = 9
limit = 50
machine = {MachineDriver = "google", MachineName = "ci-%s", IdleCount = 2}
[[runners.cells]]
name = "group"
executor = "docker-autoscaler"
[runners.cells.autoscaler]
plugin = "aws"
plugin_config.name = "ci"
max_instances = 10
capacity_per_instance = 2
policy = [{idle_count = 5}]
[[runners.cells]]
name = "old"
paused = true
`

func explainCapacity(t *testing.T, text string) string {
	t.Helper()
	var out strings.Builder
	if err := File("config.toml", []byte(text)).ExplainCapacity(&out, "", Deployment{Replicas: 3, OtherRequests: 90}); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestTheCapacityTable(t *testing.T) {
	const want = `Runner fleet, replicas: 3

  CELL       EXECUTOR           JOBS PER CELL  SET BY         CELLS  PER MANAGER  IN ALL  WARM MACHINES
  gvisor     kubernetes         240            limit          1      240          720     0
  vms-1 ...  docker+machine     50             limit          9      450          1350    54
  group      docker-autoscaler  20             max_instances  1      20           20      3
  old        kubernetes         0              paused         1      0            0       0

  Each manager:      710 jobs (its cells allow 710, and concurrent 1000)
  In all:            2090 jobs, bound by the cells' limits
  During a rollout:  up to 4160 jobs, while old and new managers overlap
  Warm machines:     up to 57
  Share of requests: 25% (30 open requests, beside 90 of other managers)
  A ResourceQuota may bind sooner, and holds during a rollout too. ` + "`berth check --live`" + ` shows its room.
`
	if diff := cmp.Diff(want, explainCapacity(t, fleet)); diff != "" {
		t.Error(diff)
	}
	_, cells, _ := strings.Cut(fleet, "[[runners.cells]]")
	for change, want := range map[[2]string]string{
		{"concurrent = 1000", "concurrent = 100"}: "300 jobs, bound by concurrent",
		{"request_concurrency = 10", "limit = 1"}: "3 jobs, bound by the runner's limit",
		{"[[runners.cells]]" + cells, "\n"}:       "3000 jobs, bound by concurrent",
	} {
		if got := explainCapacity(t, strings.Replace(fleet, change[0], change[1], 1)); !strings.Contains(got, want) {
			t.Errorf("with %q, want %q in:\n%s", change[1], want, got)
		}
	}
}
