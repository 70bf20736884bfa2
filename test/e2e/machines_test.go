//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/jobs"
	"github.com/berth-ci/berth/test/rig"
)

const staysWarm = "idle_count = 1\nidle_time = '1h'"

func TestJobCasesOnMachines(t *testing.T) {
	leaveToReleaseCheck(t)
	for _, executor := range []string{"instance", "docker-autoscaler"} {
		t.Run(executor, func(t *testing.T) {
			g, config := newGroup(t, executor), jobs.Config()
			config.Tail += g.config("capacity_per_instance = 6\nmax_instances = 1\ndelete_instances_on_shutdown = true", staysWarm).Tail
			manager := g.Start(config)
			jobs.Run(t, g.Rig)
			id := g.ids()[0]
			rig.Eventually(t, "the jobs to be cleaned up", func() bool {
				return strings.Contains(g.machines("exec", id, "sh", "-c", "cat /root/.berth/ledger.json "+g.dir+"/*/docker/volumes/berth-machine/_data/ledger.json; :"), `"slots":[]`)
			})
			if manager.Stop(syscall.SIGQUIT); !g.deleted(id) {
				t.Error("the machine outlived delete_instances_on_shutdown")
			}
		})
	}
	t.Run("docker+machine", func(t *testing.T) {
		g, config := newGroup(t, "docker+machine"), jobs.Config()
		g.Env = append(g.Env, "ZONE=north")
		config.Runner += "\nlimit = 2"
		config.Tail += `[runners.machine]
MachineDriver = "testbed"
MachineName = "ci-%s"
MachineOptions = ["testbed-zone=${ZONE}"]
MachineOptionsWithName = ["testbed-label=%s"]
IdleCount = 2
IdleTime = 3600`
		g.Start(config)
		jobs.Run(t, g.Rig)
		calls, id := command(t, "cat", g.dir+"/calls"), g.ids()[0]
		if expectText(t, calls, fmt.Sprintf("create --driver testbed --testbed-zone=north --testbed-label=%s %[1]s\n", id)); strings.Count(calls, "create ") != 2 {
			t.Errorf("the limit of 2 was not kept:\n%s", calls)
		}
	})
}

// eachPool runs a test on all three executors, with room for two machines that serve that many jobs each, one at a time.
func eachPool(t *testing.T, uses int, test func(t *testing.T, g *group, config rig.Config)) {
	t.Helper()
	for _, executor := range []string{"instance", "docker-autoscaler", "docker+machine"} {
		t.Run(executor, func(t *testing.T) {
			t.Parallel()
			g := newGroup(t, executor)
			config := g.config(fmt.Sprintf("max_instances = 2\nmax_use_count = %d", uses), "idle_time = '1h'")
			if executor == "docker+machine" {
				config = rig.Config{Runner: "limit = 2", Tail: fmt.Sprintf("[runners.machine]\nMachineDriver = 'testbed'\nMachineName = 'ci-%%s'\nIdleTime = 3600\nMaxBuilds = %d", uses)}
			}
			test(t, g, config)
		})
	}
}

func TestANewManagerAdoptsMachinesCountsAndJobs(t *testing.T) {
	eachPool(t, 2, func(t *testing.T, g *group, config rig.Config) {
		first := g.Start(config)
		earlier := g.Script("true")
		earlier.Expect(rig.Want{Once: []string{"Waiting up to 15m0s for a machine"}})
		id := machineOf(t, earlier)
		first.Stop(syscall.SIGQUIT)

		second := g.Start(config)
		job, release := g.held()
		if machineOf(t, job) != id {
			t.Fatal("the first manager's machine was not reused")
		}
		second.Kill()
		g.Start(config).WaitLog("Job adopted")
		if g.deleted(id) {
			t.Error("the machine was deleted under its job")
		}
		release()
		g.expectDeleted(id) // it has had its two jobs
	})
}

func TestAMachineThatVanishesFailsItsJob(t *testing.T) {
	leaveToReleaseCheck(t)
	eachPool(t, 0, func(t *testing.T, g *group, config rig.Config) {
		g.Start(config)
		job, _ := g.held()
		id := machineOf(t, job)
		g.machines("kill", id)
		job.Expect(systemFailure("the machine " + id + " has gone"))
	})
}

func TestADroppedConnectionHurtsNoJob(t *testing.T) {
	leaveToReleaseCheck(t)
	for _, executor := range []string{"instance", "docker-autoscaler"} {
		t.Run(executor, func(t *testing.T) {
			t.Parallel()
			g := newGroup(t, executor)
			// This server makes Docker's own program relay, and allows each connection fewer commands than that takes.
			writeFile(t, g.dir+"/boot", "sshd+=(-o AllowStreamLocalForwarding=no -o MaxSessions=2)")
			manager := g.Start(g.config("max_use_count = 1\nmax_instances = 1\nfailure_threshold = 1", ""))
			job, release := g.held()
			id := machineOf(t, job)
			// Its packets vanish, for longer than an idle machine would be given.
			silence := []string{"INPUT", "-p", "tcp", "--dport", "22", "-j", "DROP"}
			g.machines(append([]string{"exec", id, "iptables", "-I"}, silence...)...)
			manager.WaitLog("Machine has stopped answering")
			time.Sleep(12 * time.Second)
			g.machines(append([]string{"exec", id, "iptables", "-D"}, silence...)...)
			manager.WaitLog("Machine answers again")
			release()
			manager.WaitLog("Job succeeded")
			g.expectDeleted(id)
		})
	}
}

func TestAJobThatNeverStartedMovesToAnotherMachine(t *testing.T) {
	t.Parallel()
	g := newGroup(t, "docker-autoscaler")
	// On the first machine the image is missing, and its registry takes the connection but never answers.
	writeFile(t, g.dir+"/boot", `if mkdir "$group/first" 2>/dev/null; then
  busybox nc -ll -p 5000 -e sleep 600 &
else
  (until docker tag `+toolsImage+` localhost:5000/slow:1; do sleep 0.1; done 2>/dev/null; touch /run/tagged) &
fi`)
	g.Table = "image = 'localhost:5000/slow:1'\npull_policy = 'if-not-present'"
	g.Start(g.config("instance_ready_command = 'until [ -e /run/tagged ] || pgrep -x busybox; do sleep 0.1; done'", ""))
	job := g.Script("echo 'ran' once").AwaitLine("Pulling localhost:5000/slow:1...")
	first := machineOf(t, job)
	g.machines("kill", first)
	if job.Expect(rig.Want{Once: []string{"The machine was lost before the job started", "ran once"}}); machineOf(t, job) == first {
		t.Error("the log names only the first machine")
	}
}

func TestManagersThatOverlapNeverShareASingleUseMachine(t *testing.T) {
	t.Parallel()
	g := newGroup(t, "instance")
	for range 3 {
		g.Start(g.config("max_use_count = 1\nmax_instances = 3", staysWarm))
	}
	var all []rig.Job
	for range 6 {
		all = append(all, g.Script("mkdir ~/used"))
	}
	used := map[string]bool{}
	for _, job := range all {
		job.Expect(rig.Want{})
		used[machineOf(t, job)] = true
	}
	for id := range used {
		g.expectDeleted(id)
	}
	if len(used) != len(all) {
		t.Errorf("%d jobs ran on %d machines", len(all), len(used))
	}
}

func TestAFullPoolAsksForNoJobAndAnIdleOneShrinks(t *testing.T) {
	t.Parallel()
	g := newGroup(t, "instance")
	manager := g.Start(g.config("max_instances = 1", "idle_time = '3s'"), "--listen-address", "127.0.0.1:0")
	job, release := g.held()
	queued := g.Script("true")
	manager.WaitLog("Not asking for jobs")
	if queued.Snapshot().State != gitlabsim.Pending {
		t.Error("a job was taken without room")
	}
	expectText(t, manager.Metrics(), `berth_pool_machines{cell="",runner_name="rig",state="busy"} 1`, `berth_pool_boot_seconds_count{cell="",runner_name="rig"} 1`)
	release()
	queued.Expect(rig.Want{})
	g.expectDeleted(machineOf(t, job))
	if metrics := manager.Metrics(); strings.Contains(metrics, `berth_pool_idle_seconds_total{cell="",runner_name="rig"} 0`+"\n") {
		t.Error("no idle time was counted")
	}
}

func TestBadMachinesAreReplaced(t *testing.T) {
	t.Parallel()
	g := newGroup(t, "instance")
	writeFile(t, g.dir+"/boot", `if mkdir "$group/1" 2>/dev/null; then
  sshd=(true)
elif mkdir "$group/2" 2>/dev/null; then
  touch /run/broken
else
  mount -t tmpfs -o size=64m tmpfs /root
fi`)
	config := g.config("max_instances = 1\ninstance_ready_command = '[ ! -e /run/broken ] || { echo no disk attached; exit 3; }'", staysWarm)
	config.Tail += "timeout = '15s'"
	manager := g.Start(config)
	filler := g.Script("cat /dev/zero >~/filler || true")
	rig.Eventually(t, "a machine to be filled", func() bool { return strings.Contains(manager.Log(), "as its disk is full") })
	next := g.Script("true")
	next.Expect(rig.Want{})
	if expectText(t, manager.Log(), "connection refused", "no disk attached"); machineOf(t, next) == machineOf(t, filler) {
		t.Error("the full machine got another job")
	}
}

func TestAnotherRunnersMachineIsLeftAlone(t *testing.T) {
	leaveToReleaseCheck(t)
	for executor, trace := range map[string]string{
		"instance":          "mkdir -p /root/builds/$0",
		"docker-autoscaler": "docker volume create --label com.gitlab.gitlab-runner.managed=true runner-$0-cache",
	} {
		t.Run(executor, func(t *testing.T) {
			t.Parallel()
			g := newGroup(t, executor)
			g.machines("make", "theirs")
			g.machines("exec", "theirs", "sh", "-c", trace, strings.TrimPrefix(g.Runner.Token, "glrt-")[:9])
			manager := g.Start(g.config("max_use_count = 1\ndelete_instances_on_shutdown = true", ""))
			manager.WaitLog("Machine is left alone")
			job := g.Script("true")
			job.Expect(rig.Want{})
			if manager.Stop(syscall.SIGQUIT); machineOf(t, job) == "theirs" || g.deleted("theirs") || !g.deleted(machineOf(t, job)) {
				t.Errorf("the job ran on %s, and what is left is %q", machineOf(t, job), g.ids())
			}
		})
	}
}

func TestAMachineWithAnotherHostKeyGetsNothing(t *testing.T) {
	t.Parallel()
	g := newGroup(t, "instance")
	config := g.config("instance_acquire_timeout = '25s'\nmax_instances = 1", "")
	config.Tail += fmt.Sprintf("timeout = '10s'\nhost_key = %q", command(t, "cat", g.dir+"/key.pub"))
	g.Start(config)
	g.Script("true").Expect(systemFailure("instance_acquire_timeout", "its host key is SHA256:"))
}

// The machine's programs are the test bed's own, but for uname. Only in its user namespace does the kernel run arm64 programs, through qemu.
func TestTheAgentSuitsTheMachinesArchitecture(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	g := newGroup(t, "instance")
	dir := t.TempDir()
	g.Program = filepath.Join(dir, "berth")
	command(t, "cp", rig.Program, rig.Program+"-agent-linux-arm64", dir)
	writeFile(t, g.dir+"/uname", "#!/bin/sh\n[ \"$1\" = -m ] && echo aarch64 || echo Linux")
	writeFile(t, g.dir+"/emulate", `#!/bin/bash
until [ -n "$(cat /proc/self/gid_map)" ]; do sleep 0.02; done
exec unshare --mount bash -c 'mount -t binfmt_misc none /proc/sys/fs/binfmt_misc &&
  grep ^: /usr/lib/binfmt.d/qemu-aarch64.conf >/proc/sys/fs/binfmt_misc/register && exec "$@"' bash "$@"`)
	writeFile(t, g.dir+"/boot", `mount --bind "$group/uname" /usr/bin/uname
unshare --user "$group/emulate" "${sshd[@]}" -o ListenAddress=0.0.0.0:2222 &
until [[ $(readlink /proc/$!/ns/user) != "$(readlink /proc/self/ns/user)" ]]; do sleep 0.02; done
for map in uid_map gid_map; do echo '0 0 65536' >/proc/$!/$map; done
iptables -t nat -A PREROUTING -p tcp --dport 22 -j REDIRECT --to-ports 2222
sshd=(true)`)
	g.Start(g.config("", ""))
	g.Script("cat README.md", `echo "machine $(od -An -j18 -N1 -tx1 ~/.berth/*/berth-agent)"`, "grep -q qemu-aarch64 /proc/$PPID/maps").
		Expect(rig.Want{Lines: []string{"hello", "machine  b7"}})
}

func TestCheckLiveAsksTheProvider(t *testing.T) {
	t.Parallel()
	g := newGroup(t, "instance")
	output, _ := g.Berth(g.config("", ""), "check", "--live")
	expectText(t, output, "the provider lists 0 machines")
	if err := os.Remove(g.dir + "/key"); err != nil {
		t.Fatal(err)
	}
	output, passed := g.Berth(g.config("", ""), "check", "--live")
	if expectText(t, output, "connector_config.key_path"); passed {
		t.Error("the check passed without the key")
	}
}
