//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// underEntrypoint returns a job whose entrypoint is that script.
func underEntrypoint(image, entrypoint string, script ...string) gitlabsim.Spec {
	return gitlabsim.Spec{
		Image: image, Script: script,
		Variables: append(variables("FF_KUBERNETES_HONOR_ENTRYPOINT", "true", "GIT_STRATEGY", "none"), gitlab.Variable{Key: "SECRET", Value: "hunter2hunter2", Masked: true}),
		Edit:      withImage(func(image *gitlab.Image) { image.Entrypoint = []string{"sh", "-c", entrypoint, "entrypoint"} }),
	}
}

func TestWhatAnEntrypointPrintsIsInTheLogOnDocker(t *testing.T) {
	t.Parallel()
	for _, runtime := range []string{"runc", "runsc"} {
		t.Run(runtime, func(t *testing.T) {
			t.Parallel()
			e := newEngine(t)
			e.Start(rig.Config{Table: "runtime = '" + runtime + "'"})
			const prints = `seq 20000; echo "out $SECRET"; echo err >&2; printf unfinished; `
			passing := e.Enqueue(underEntrypoint("testbed.local/nonroot:1", prints+`exec "$@"`, "echo script"))
			failing := e.Enqueue(underEntrypoint(busybox, prints+"exit 9", "echo script"))

			lines := passing.Expect(rig.Want{Lacks: []string{"hunter2"}}).Lines()
			want := []string{"1", "20000", "out [MASKED]", "err", "unfinished", "script"}
			if got := slices.DeleteFunc(lines, func(line string) bool { return !slices.Contains(want, line) }); !slices.Equal(got, want) {
				t.Errorf("the log has %q, want %q", got, want)
			}
			failing.Expect(rig.Want{State: gitlab.Failed, ExitCode: 9, Lines: want[:5], Once: []string{"out [MASKED]"}, Lacks: []string{"hunter2"}})
			e.expectNoJobs()
		})
	}
}

func TestEntrypointsOnKubernetes(t *testing.T) {
	t.Parallel()
	const report = `echo "ran as $(id -u) $MARK"`

	t.Run("the script runs once, however the entrypoint starts a shell", func(t *testing.T) {
		t.Parallel()
		c := newCluster(t)
		c.Start(rig.Config{})
		jobs := map[rig.Job]string{}
		for entrypoint, user := range map[string]string{
			`exec /bin/sh`:            "0",
			`exec su ci`:              "1000",
			`sleep 3; "$@" & exec sh`: "0",
		} {
			jobs[c.Enqueue(underEntrypoint(busybox, "export MARK=marked; "+entrypoint, "cat", "sleep 2", report))] = user
		}
		for job, user := range jobs {
			job.Expect(rig.Want{Once: []string{"ran as " + user + " marked"}})
		}
	})
	t.Run("where the containers share their processes", func(t *testing.T) {
		t.Parallel()
		c := newCluster(t)
		c.Start(rig.Config{Table: `pod_spec = [{name = "share", patch_type = "strategic", patch = "shareProcessNamespace: true"}]`})
		c.Enqueue(underEntrypoint("testbed.local/nonroot:1", "export MARK=marked; exec sh", report)).Expect(rig.Want{Once: []string{"ran as 1000 marked"}})
	})
	t.Run("one that exits fails the job at once", func(t *testing.T) {
		t.Parallel()
		c := newCluster(t)
		c.Start(rig.Config{Table: "poll_timeout = 600"})
		quiet := c.Enqueue(underEntrypoint(busybox, "echo usage: tool hunter2hunter2", report))
		failing := c.Enqueue(underEntrypoint(busybox, "echo no such command; exit 64", report))
		got := quiet.Expect(systemFailure("exit code 0 before the job did", "An entrypoint must", "usage: tool [MASKED]"))
		if strings.Contains(got.Text(), "ran as") {
			t.Error("the script ran")
		}
		failing.Expect(systemFailure("exit code 64 before the job did", "no such command"))
	})
}
