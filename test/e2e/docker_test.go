//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/jobs"
	"github.com/berth-ci/berth/test/rig"
)

func variables(pairs ...string) (list []gitlab.Variable) {
	for i := 0; i < len(pairs); i += 2 {
		list = append(list, gitlab.Variable{Key: pairs[i], Value: pairs[i+1], Public: true})
	}
	return list
}

func withImage(edit func(*gitlab.Image)) func(*gitlab.Payload) {
	return func(payload *gitlab.Payload) { edit(&payload.Image) }
}

func shellService(image, alias, script string) gitlab.Image {
	return gitlab.Image{Name: image, Alias: alias, Entrypoint: []string{"sh", "-c"}, Command: []string{script}}
}

func refused(parts ...string) rig.Want {
	return rig.Want{State: gitlab.Failed, Reason: gitlab.ConfigurationError, Once: parts}
}

func TestJobCasesOnDocker(t *testing.T) {
	e := newEngine(t)
	manager := e.Start(jobs.Config())
	t.Run("docker", func(t *testing.T) { jobs.Run(t, e.Rig) })
	e.expectNoJobs()
	manager.Stop(syscall.SIGQUIT)
	if left := e.docker("ps", "-a", "-f", "label="+e.label, "--format", "{{.Names}}"); left != "" {
		t.Errorf("the manager left %s", left)
	}
}

func TestDockerNeedsNoImageOfBerth(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	e.Env = e.Env[:1]
	e.Table = fmt.Sprintf("image = %q\npull_policy = 'never'", busybox)
	output, _ := e.Berth(rig.Config{}, "run")
	expectText(t, output, "alpine/git:", "@sha256:", "helper_image can name any other")

	// With no berth-agent beside it, the manager itself is the agent.
	e.Program = filepath.Join(t.TempDir(), "berth")
	command(t, "cp", rig.Program, e.Program)
	e.Start(rig.Config{Table: fmt.Sprintf("helper_image = %q", toolsImage)})
	e.Script("cat README.md", fmt.Sprintf(`test "$(wc -c </berth/agent)" -eq %s`, command(t, "stat", "-c", "%s", e.Program))).Expect(rig.Want{Lines: []string{"hello"}})
	e.expectNoJobs()
}

func TestEntrypointsOnDocker(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	e.Start(rig.Config{})
	// As in the docker image, which looks for its service's certificates.
	wrapped := changeImage(t, `ENTRYPOINT ["sh", "-c", "export SEEN=\"$(cat $CI_PROJECT_DIR/README.md) $PUBLIC$PRIVATE\"; exec \"$@\"", "sh"]`)
	tool := changeImage(t, `ENTRYPOINT ["sh", "-c", "echo no command named $1; exit 64", "tool"]`)
	run := func(image string, entrypoint ...string) rig.Job {
		return e.Enqueue(gitlabsim.Spec{
			Image: image, Script: []string{`echo "seen=$SEEN"`}, Variables: append(variables("PUBLIC", "public"), gitlab.Variable{Key: "PRIVATE", Value: "private"}),
			Edit: withImage(func(image *gitlab.Image) { image.Entrypoint = entrypoint }),
		})
	}
	for job, want := range map[rig.Job]rig.Want{
		run(wrapped):               {Lines: []string{"seen=hello publicprivate"}},
		run(tool, ""):              {Lines: []string{"seen="}},
		run(tool, "/bin/sh", "-c"): {Lines: []string{"seen="}},
		run(tool):                  {State: gitlab.Failed, ExitCode: 64, Once: []string{"no command named sh", "An entrypoint must run the shell"}},
		run(tool, "true"):          {State: gitlab.Failed, Once: []string{"exit code 0 before the job did"}},
		run(tool, "absent"):        {State: gitlab.Failed, Once: []string{`"absent": executable file not found`}},
	} {
		job.Expect(want)
	}
	e.expectNoJobs()
}

func TestDockerGuards(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	e.Start(rig.Config{Table: `allowed_images = ["testbed.local/*"]
allowed_services = ["testbed.local/busybox:*"]
allowed_users = ["1234:99"]
services_limit = 1
disable_entrypoint_overwrite = true
runtime = "modest-runc"
privileged = true
allowed_privileged_images = ["*/tools:*"]`})
	run := func(edit func(*gitlab.Image), services ...gitlab.Image) rig.Job {
		return e.Enqueue(gitlabsim.Spec{Image: busybox, Services: services, Edit: withImage(edit), Script: []string{
			`echo "id=$(id -u):$(id -g)"`, "touch made src/made ../sibling; rm README.md", "if [ -e /dev/kmsg ]; then echo is-privileged; else echo is-confined; fi",
		}})
	}
	plain := func(*gitlab.Image) {}
	for job, want := range map[rig.Job]rig.Want{
		run(func(i *gitlab.Image) { i.ExecutorOpts.Docker.User = "1234:99" }):         {Lines: []string{"id=1234:99", "is-confined"}},
		run(func(i *gitlab.Image) { i.Name = toolsImage }):                            {Lines: []string{"is-privileged"}},
		run(func(i *gitlab.Image) { i.Entrypoint = []string{"false"} }):               {Once: []string{"disable_entrypoint_overwrite"}},
		run(func(i *gitlab.Image) { i.ExecutorOpts.Docker.User = "root" }):            refused("allowed_users"),
		run(func(i *gitlab.Image) { i.Name = "example.com/a:1" }):                     refused("allowed_images"),
		run(func(i *gitlab.Image) { i.PullPolicy = []string{"never"} }):               refused("pull policy"),
		run(func(i *gitlab.Image) { i.ExecutorOpts.Docker.Platform = "windows/x86" }): {State: gitlab.Failed, Reason: gitlab.Unsupported, Once: []string{"docker:platform"}},
		run(plain, gitlab.Image{Name: toolsImage}):                                    refused("allowed_services"),
		run(plain, gitlab.Image{Name: busybox}, gitlab.Image{Name: busybox}):          refused("services_limit"),
	} {
		job.Expect(want)
	}
	e.expectNoJobs()
}

func TestDockerSettingsReachTheContainers(t *testing.T) {
	t.Parallel()
	e, host := newEngine(t), t.TempDir()
	profile := filepath.Join(host, "profile.json")
	if err := os.WriteFile(profile, []byte(`{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["sync"], "action": "SCMP_ACT_KILL"}]}`), 0o644); err != nil {
		t.Fatal(err)
	}
	e.Start(rig.Config{Table: fmt.Sprintf(`memory = "96m"
cpus = "0.5"
cpuset_cpus = "0"
shm_size = 8388608
dns = ["192.0.2.53"]
dns_search = ["ci.example.com"]
extra_hosts = ["mirror:192.0.2.7"]
hostname = "builder"
cap_drop = ["ALL"]
cap_add = ["KILL"]
group_add = ["4242"]
devices = ["/dev/zero:/dev/nothing:r"]
oom_score_adjust = 500
security_opt = ["seccomp=%s"]
volumes = ["%s:/from/$CI_PROJECT_NAME:ro"]
ulimit = {nofile = "1000:2000", nproc = "4096"}
sysctls = {"net.ipv4.tcp_fin_timeout" = "17"}
tmpfs = {"/scratch" = "size=1m"}
container_labels = {team = "of-$CI_PROJECT_NAME"}`, profile, host)})
	limitFiles := "memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us cpuset/cpuset.cpus"
	if isCgroupV2() {
		limitFiles = "memory.max cpu.max cpuset.cpus"
	}
	job := e.Enqueue(gitlabsim.Spec{Image: busybox, Variables: []gitlab.Variable{{Key: "PASSWORD", Value: "hunter2hunter2", Masked: true}}, Script: []string{
		"cd /sys/fs/cgroup; echo limits $(cat " + limitFiles + " /proc/self/oom_score_adj) $(ulimit -n)",
		"cat /etc/resolv.conf /etc/hosts; hostname; grep CapEff /proc/self/status; echo groups $(id -G)",
		"echo sizes $(df -k /dev/shm /scratch | awk 'NR>1 {print $2}') $(cat /proc/sys/net/ipv4/tcp_fin_timeout) $(head -c 3 /dev/nothing | wc -c)",
		"test -s /from/app/profile.json; touch /from/app/file || echo read-only; sync || echo confined",
		`until [ -e "$CI_PROJECT_DIR/go" ]; do sleep 0.1; done`,
	}}).AwaitLine("confined")
	build := e.container(job, "build")
	described := e.docker("inspect", build, e.container(job, "helper"))
	if expectText(t, described, `"team": "of-app"`); strings.Contains(described, "hunter2") || strings.Contains(described, job.Token()) {
		t.Error("whoever may inspect the containers can read a secret")
	}
	e.docker("exec", build, "touch", "/builds/drill/app/go")
	job.Expect(rig.Want{Lines: []string{
		"limits 100663296 50000 100000 0 500 1000", "nameserver 192.0.2.53", "search ci.example.com", "192.0.2.7\tmirror", "builder",
		"CapEff:\t0000000000000020", "groups 0 4242", "sizes 8192 1024 17 3", "read-only",
	}})
	e.Enqueue(gitlabsim.Spec{Script: []string{"head -c 300m /dev/zero | tail"}}).
		Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.ScriptFailure, Once: []string{"ran out of memory at its limit of 96Mi", "[runners.docker]"}})
}

func TestRunningOutOfMemoryNamesTheLimitAfterAnEntrypointHasMadeCgroups(t *testing.T) {
	if !isCgroupV2() {
		t.Skip("only cgroup v2 makes Docker-in-Docker move the container's processes")
	}
	t.Parallel()
	e := newEngine(t)
	e.Start(rig.Config{Table: "memory = '96m'\nprivileged = true\nruntime = 'modest-runc'"})
	const moveToChild = `cd /sys/fs/cgroup; mkdir init; echo $$ >init/cgroup.procs; echo +memory >cgroup.subtree_control; exec "$@"`
	e.Enqueue(gitlabsim.Spec{
		Image:  busybox,
		Edit:   withImage(func(image *gitlab.Image) { image.Entrypoint = []string{"sh", "-ec", moveToChild, "sh"} }),
		Script: []string{"cat /proc/self/cgroup", "tail /dev/zero"},
	}).Expect(rig.Want{State: gitlab.Failed, Lines: []string{"0::/init"}, Once: []string{"ran out of memory at its limit of 96Mi"}})
}

func TestReusedVolumes(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	e := newEngine(t)
	manager := e.Start(rig.Config{Concurrent: 1, Table: `volumes = ["/cache"]`})
	run := func(protected bool, want string, pairs ...string) {
		t.Helper()
		job := e.Enqueue(gitlabsim.Spec{
			Image: "testbed.local/nonroot:1", Variables: append(variables(pairs...), gitlab.Variable{Key: "KEY", Value: "a secret in a file", File: true}),
			Script: []string{`echo "found=$(cat .git/mark /cache/mark 2>/dev/null | xargs)"`, "echo clone >.git/mark; echo cache >/cache/mark"},
			Edit:   func(payload *gitlab.Payload) { payload.GitInfo.Protected = &protected },
		})
		job.Expect(rig.Want{Lines: []string{"found=" + want}})
		e.expectNoJobs()
		for volume := range strings.FieldsSeq(e.docker("volume", "ls", "-f", "label="+e.label, "--format", "{{.Mountpoint}}")) {
			if found := command(t, "sh", "-c", `grep -rlF -e "$1" -e "a secret in" "$0"; [ $? -le 1 ]`, volume, job.Token()); found != "" {
				t.Errorf("a secret has outlived its job in %s", found)
			}
		}
	}
	run(false, "")
	run(false, "clone cache")
	run(true, "")
	run(false, "cache", "GIT_STRATEGY", "clone")

	manager.Stop(syscall.SIGQUIT)
	e.Start(rig.Config{Table: "volumes = ['/cache']\ndisable_cache = true"})
	run(false, "")
	e.Enqueue(gitlabsim.Spec{Script: []string{"true"}, Cache: []gitlab.Cache{{Paths: []string{"src"}}}}).Expect(rig.Want{Once: []string{"The job's cache is skipped"}})
}

func TestServicesOnDocker(t *testing.T) {
	t.Parallel()
	exposing := changeImage(t, "EXPOSE 53/udp", "EXPOSE 7000", "EXPOSE 8080")
	serve := func(alias, page string) gitlab.Image {
		return shellService(exposing, alias, "sleep 2; "+page+" >/tmp/index.html; exec httpd -f -p 8080 -h /tmp")
	}
	t.Run("each job's have their own network", func(t *testing.T) {
		t.Parallel()
		e := newEngine(t)
		e.Start(rig.Config{Table: "wait_for_services_timeout = 60"})
		run := func(text string) rig.Job {
			return e.Enqueue(gitlabsim.Spec{
				Services: []gitlab.Image{serve("db", "echo "+text), serve("proxy,db", "until wget -qO- http://db:8080; do sleep 1; done")},
				Script:   []string{"wget -qO- http://proxy:8080"},
			})
		}
		first, second := run("first"), run("second")
		first.Expect(rig.Want{Lines: []string{"first"}, Once: []string{`does not get the alias "db"`}})
		second.Expect(rig.Want{Lines: []string{"second"}})
		e.expectNoJobs()
	})
	t.Run("on a shared network they have addresses, and a shut port only warns", func(t *testing.T) {
		t.Parallel()
		e := newEngine(t)
		e.Start(rig.Config{Table: "network_mode = 'bridge'\nwait_for_services_timeout = 3"})
		e.Enqueue(gitlabsim.Spec{
			Services: []gitlab.Image{shellService(exposing, "shut", "sleep 600"), serve("db", "echo served")},
			Script:   []string{"until wget -qO- http://db:8080; do sleep 1; done"},
		}).Expect(rig.Want{Lines: []string{"served"}, Lacks: []string{":53"}})
		e.Enqueue(gitlabsim.Spec{Services: []gitlab.Image{shellService(exposing, "shut", "sleep 600")}, Script: []string{"true"}}).
			Expect(rig.Want{Once: []string{"did not open", ":7000 or ", "wait_for_services_timeout"}})
		e.Enqueue(gitlabsim.Spec{Services: []gitlab.Image{{Name: busybox, Command: []string{"absent"}}}, Script: []string{"true"}}).Expect(refused("the service", "cannot start"))
		e.expectNoJobs()
	})
}

func TestDockerInDocker(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	dind := buildImage(t, "--busybox", "--bin", "docker", "--bin", "containerd", "--bin", "containerd-shim-runc-v2",
		"--copy", "/usr/sbin/dockerd:bin/dockerd", "--copy", "/usr/sbin/runc:bin/runc")
	e.Start(rig.Config{Table: "runtime = 'modest-runc'\nprivileged = true\nwait_for_services_timeout = 100"})
	daemon := shellService(dind, "docker", "DOCKER_RAMDISK=1 exec dockerd --host tcp://0.0.0.0:2375 --tls=false --bridge none --iptables=false --storage-driver vfs --oom-score-adjust 0")
	daemon.Variables = variables("HEALTHCHECK_TCP_PORT", "2375")
	e.Enqueue(gitlabsim.Spec{
		Image: dind, Services: []gitlab.Image{daemon}, Variables: variables("DOCKER_HOST", "tcp://docker:2375"),
		Script: []string{"tar -c -C / bin/busybox | docker import - inner", `docker run --rm --network none -v "$PWD:/work" inner /bin/busybox cat /work/README.md`},
	}).Expect(rig.Want{Lines: []string{"hello"}})
	e.expectNoJobs()
}

// This test runs alone. On a starved machine, git's fetch can hang under Debian's runsc.
func TestASandboxedRuntimeOnDocker(t *testing.T) {
	e := newEngine(t)
	e.Start(rig.Config{Table: "runtime = 'runsc'"})
	got := e.Enqueue(gitlabsim.Spec{Script: []string{"dmesg | head -1", "cp README.md out"}, Artifacts: []gitlab.Artifact{{Paths: []string{"out"}}}}).
		Expect(rig.Want{Once: []string{"Starting gVisor"}})
	if len(got.Artifacts) != 1 {
		t.Error("the helper did not see the script's file")
	}
	e.expectNoJobs()
}

func TestCheckAndDrillOnDocker(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	output, _ := e.Berth(rig.Config{}, "check", "--live")
	expectText(t, output, "answers at unix://")
	output, passed := e.Berth(rig.Config{Table: fmt.Sprintf("host = 'unix://%s/absent.sock'", t.TempDir())}, "check", "--live")
	if expectText(t, output, "absent.sock"); passed {
		t.Error("the check passed without a daemon")
	}
	output, passed = e.Berth(rig.Config{}, "drill")
	if expectText(t, output, "9 passed"); !passed {
		t.Error("the drill failed")
	}
}
