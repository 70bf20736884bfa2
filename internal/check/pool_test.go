package check

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/config"
)

const (
	poolEntry = "[[runners]]\nname = 'vms'\nurl = 'https://gitlab.example.com'\ntoken = 'glrt-SECRET'\ncache = {Type = 'gcs', gcs.BucketName = 'b'}\n"
	onAWS     = poolEntry + "executor = 'instance'\n[runners.autoscaler]\nplugin = 'aws:latest'\nplugin_config.name = 'ci'\n"
	onAzure   = poolEntry + "executor = 'instance'\n[runners.autoscaler]\nplugin = 'fleeting-plugin-azure'\nplugin_config.name = 'ci'\n"
	scaleSet  = "plugin_config.subscription_id = 's'\nplugin_config.resource_group_name = 'g'\nconnector_config.password = 'p'\n"
	policy    = "[[runners.autoscaler.policy]]\ntimezone = 'Europe/Berlin'\n"
	office    = policy + "periods = ['* 8-18 * * mon-fri']\n"
	machines  = "executor = 'docker+machine'\n[runners.machine]\nMachineDriver = 'google'\nMachineName = 'ci-%s'\n"
)

func TestFindingsOnPools(t *testing.T) {
	t.Setenv("SET", "")
	const store = "info machine-store"
	for text, want := range map[string][]string{
		onAWS + office + "idle_count = 1\nidle_time = '20m'":                                nil,
		onAWS + policy + "periods = ['30 3 24 12 *']":                                       nil,
		onAWS + office + "idle_count = 1\n" + policy:                                        {"warning policy-never-applies"},
		onAWS + policy + "periods = ['* * 31 2 *']":                                         {"warning policy-never-applies"},
		onAWS + policy + "idle_count = 1":                                                   {"warning never-scales-down"},
		onAWS + office + "idle_time = '48h'":                                                {"warning never-scales-down"},
		onAWS + "max_instances = 4\n" + office + "idle_count = 4":                           {"warning never-scales-down"},
		onAWS + policy + "preemptive_mode = true":                                           {"warning no-effect"},
		onAWS + policy + "periods = ['* * 9-17 * * mon-fri *']":                             {"error invalid-value"},
		onAWS + "plugin_config.regoin = 'x'":                                                {"warning unsupported"},
		onAWS + "plugin_config.region = '${SET}$BARE'":                                      nil,
		onAWS + "plugin_config.region = '${NOT_SET_ANYWHERE}'":                              {"warning missing"},
		onAWS + "vm_isolation.enabled = true":                                               {"error unsupported"},
		onAWS + "connector_config.protocol = 'winrm'":                                       {"error unsupported-executor"},
		strings.Replace(onAWS, "aws:latest", "other", 1) + "plugin_config.subscription = 1": {"error unsupported-executor"},
		strings.Replace(onAWS, "aws:latest", "command", 1):                                  {"error missing", "error missing"},

		onAzure + scaleSet: nil,
		onAzure:            {"error missing", "error missing", "error missing"},
		onAzure + scaleSet + "plugin_config.endpoint = 'http://127.0.0.1'": {"error invalid-value"},

		"concurrent = 1200\n" + poolEntry + "limit = 1300\n" + machines + "MaxBuilds = 1":                              {store},
		"concurrent = 1200\n" + poolEntry + "limit = 1200\n" + machines + "MaxBuilds = 1":                              {"warning tight-limit", store},
		poolEntry + machines + "[[runners.machine.autoscaling]]\nIdleCount = 41\nPeriods = ['* * 9-17 * * mon-fri *']": {store, "info large-idle-count"},
		poolEntry + machines + "[[runners.machine.autoscaling]]\nPeriods = ['* * * * * * 2019']":                       {store, "warning policy-never-applies"},
		poolEntry + strings.Replace(machines, "-%s", "", 1):                                                            {store, "error invalid-value"},
	} {
		var got []string
		for _, f := range File("config.toml", []byte(text)).Findings() {
			got = append(got, string(f.Severity)+" "+f.Code)
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q, for:\n%s", got, want, text)
		}
	}
}

func TestRunRefusesAnotherPluginAndAnUnsetName(t *testing.T) {
	for text, want := range map[string]string{
		strings.Replace(onAWS, "aws:latest", "fleeting-plugin-hetzner", 1):  `write plugin = "command"`,
		poolEntry + machines + "MachineOptions = ['a=${NOT_SET_ANYWHERE}']": "NOT_SET_ANYWHERE is not set",
	} {
		if _, _, err := Config("config.toml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTheMachineTableMapsOntoThePool(t *testing.T) {
	loaded, _, err := config.Parse("config.toml", []byte(poolEntry+machines+"IdleCount = 10\nIdleCountMin = 2\nIdleScaleFactor = 0.5"))
	if err != nil {
		t.Fatal(err)
	}
	for busy, want := range map[int]int{0: 2, 7: 3, 100: 10} {
		if got := loaded.Runners[0].PoolPolicies()[0].Wanted(busy); got != want {
			t.Errorf("beside %d busy machines it keeps %d, want %d", busy, got, want)
		}
	}
}

func TestExplainDrawsTheWeekAcrossAChangeOfClocks(t *testing.T) {
	report := File("config.toml", []byte(onAWS+"capacity_per_instance = 2\n"+office+"idle_count = 7\n"+policy+"periods = ['* 0-3 * * sun']\nidle_count = 1"))
	var out strings.Builder
	if err := report.entries()[0].explainPool(&out, time.Date(2026, time.March, 25, 0, 0, 0, 0, time.UTC)); err != nil {
		t.Fatal(err)
	}
	const want = `Idle machines of vms while there are no jobs, in the week of 2026-03-23 (Europe/Berlin)

     0     6     12    18
Mon  ········███████████·····  up to 4
Tue  ········███████████·····  up to 4
Wed  ········███████████·····  up to 4
Thu  ········███████████·····  up to 4
Fri  ········███████████·····  up to 4
Sat  ························  up to 0
Sun  ▂▂·▂····················  up to 1

223 idle machine-hours a week
`
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
}
