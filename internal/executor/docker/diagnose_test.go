package docker

import (
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

func TestAJobThatEndsWithoutAReportIsExplained(t *testing.T) {
	const helper, build = jobspec.HelperRole, jobspec.BuildRole
	// lostBuild is what an agent writes when it has no build container to talk to.
	lostBuild := job.Outcome{Interrupted: true, Failure: job.Failf(gitlab.SystemFailure, "the build container has gone")}
	for _, c := range []struct {
		name, memory string
		end          func(*fakeDaemon)
		// want has a part of the message.
		want job.Failure
	}{
		{
			name: "the agent knows why",
			end: func(d *fakeDaemon) {
				d.finish(jobID, job.Outcome{Failure: job.Failf(gitlab.SystemFailure, "no route to GitLab")})
			},
			want: job.Failure{Reason: gitlab.SystemFailure, Message: "no route to GitLab"},
		},
		{
			name: "the helper is removed",
			end:  func(d *fakeDaemon) { d.remove(jobID, helper) },
			want: job.Failure{Reason: gitlab.SystemFailure, Cause: job.CauseDeleted, Message: "helper container was removed"},
		},
		{
			name: "the helper runs out of memory", memory: "1g",
			end:  func(d *fakeDaemon) { d.exitOutOfMemory(jobID, helper) },
			want: job.Failure{Reason: gitlab.SystemFailure, Cause: job.CauseOutOfMemory, Message: "helper container ran out of memory at its limit of 1Gi"},
		},
		{
			name: "the helper crashes",
			end:  func(d *fakeDaemon) { d.exit(jobID, helper, 2, "panic: "+jobToken+"\n") },
			want: job.Failure{Reason: gitlab.SystemFailure, Message: "or machine restarted. Its last lines:\npanic: [MASKED]"},
		},
		{
			name: "somebody else stops the helper",
			end: func(d *fakeDaemon) {
				d.finish(jobID, job.Outcome{Interrupted: true, Failure: job.Failf(gitlab.SystemFailure, "%v", job.ErrInterrupted)})
			},
			want: job.Failure{Reason: gitlab.SystemFailure, Message: "stopped by something other than its manager"},
		},
		{
			name: "the build container is removed",
			end: func(d *fakeDaemon) {
				d.remove(jobID, build)
				d.finish(jobID, lostBuild)
			},
			want: job.Failure{Reason: gitlab.SystemFailure, Cause: job.CauseDeleted, Message: "build container was removed"},
		},
		{
			name: "the build container runs out of memory", memory: "1g",
			end: func(d *fakeDaemon) {
				d.exitOutOfMemory(jobID, build)
				d.finish(jobID, lostBuild)
			},
			want: job.Failure{Reason: gitlab.ScriptFailure, Cause: job.CauseOutOfMemory, ExitCode: 137, Message: "build container ran out of memory"},
		},
		{
			name: "the build container is killed, and has a memory limit", memory: "1g",
			end: func(d *fakeDaemon) {
				d.exit(jobID, build, 137, "")
				d.finish(jobID, lostBuild)
			},
			want: job.Failure{Reason: gitlab.ScriptFailure, Cause: job.CauseOutOfMemory, ExitCode: 137, Message: "Probably the build container ran out of memory"},
		},
		{
			name: "the build container is killed, and has no memory limit",
			end: func(d *fakeDaemon) {
				d.exit(jobID, build, 137, "")
				d.finish(jobID, lostBuild)
			},
			want: job.Failure{Reason: gitlab.SystemFailure, Message: "build container was killed"},
		},
		{
			name: "the entrypoint never runs the script",
			end:  func(d *fakeDaemon) { d.finish(jobID, lostBuild) },
			want: job.Failure{Reason: gitlab.ConfigurationError, Message: `the entrypoint of the image "alpine:3" did not run the job's script`},
		},
		{
			name: "the image is for another architecture",
			end: func(d *fakeDaemon) {
				d.exit(jobID, build, 255, "exec /bin/sh: exec format error\n")
				d.finish(jobID, lostBuild)
			},
			want: job.Failure{Reason: gitlab.ScriptFailure, ExitCode: 255, Message: "built for another architecture"},
		},
		{
			name: "the build container exits",
			end: func(d *fakeDaemon) {
				d.exit(jobID, build, 64, "usage: tool\n")
				d.finish(jobID, lostBuild)
			},
			want: job.Failure{Reason: gitlab.ScriptFailure, ExitCode: 64, Message: "(alpine:3) ended with exit code 64 before the job did"},
		},
		{
			name: "a service has died too",
			end: func(d *fakeDaemon) {
				d.exit(jobID, jobspec.ServiceRole, 1, "")
				d.exit(jobID, helper, 2, "")
			},
			want: job.Failure{Reason: gitlab.SystemFailure, Message: "\nThe service db (postgres:17) ended with exit code 1"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			onDocker(t, func(t *testing.T, d *fakeDaemon) {
				running := d.open(`memory = "` + c.memory + `"`).start(withService)
				c.end(d)
				failure := running.wantFailure(c.want.Reason, c.want.Message)
				equal(t, "the cause", failure.Cause, c.want.Cause)
				equal(t, "the exit code", failure.ExitCode, c.want.ExitCode)
				running.removeAll()
			})
		})
	}
}

func TestOnlyTheEndOfALongLogIsQuoted(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		running := d.open().start()
		d.exit(jobID, jobspec.HelperRole, 2, strings.Repeat("é", 10_000)+" the end\n")
		if message := running.wantFailure(gitlab.SystemFailure, "lines:\néé", "é the end").Message; len(message) > 5000 {
			t.Errorf("the message has %d bytes", len(message))
		}
	})
}
