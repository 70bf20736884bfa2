//go:build e2e && linux

package gvisor

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/test/rig"
)

func TestTheHelperRunsAJobInTheBuildContainer(t *testing.T) {
	for _, tc := range []struct{ name, user, uid string }{
		{name: "as root", uid: "0"},
		{name: "as another user", user: "1000:1000", uid: "1000"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			const secret = "a-masked-password"
			p := startJob(t, gitlabsim.Spec{
				Script: []string{
					`dmesg | grep -o 'Starting gVisor'`,
					// The helper has all three, and the build container none.
					`for file in /bin/git ` + job.AgentProgram + ` ` + job.PlanFile + `; do test -e $file || echo "no $file"; done`,
					`echo "uid $(id -u), under $(xargs -0 </proc/1/cmdline)"`,
					`echo "checked out $(ls src)"`,
					`echo "password $PASSWORD" >&2`,
					`echo made in the sandbox >src/result`,
				},
				Variables: []gitlab.Variable{{Key: "PASSWORD", Value: secret, Masked: true}},
				Artifacts: []gitlab.Artifact{{Paths: []string{"src/result"}}},
				Edit:      func(payload *gitlab.Payload) { payload.Image.ExecutorOpts.Kubernetes.User = gitlab.User(tc.user) },
			})
			if diff := cmp.Diff(job.Outcome{Reported: true}, p.outcome(), cmpopts.IgnoreFields(job.Outcome{}, "Stages")); diff != "" {
				t.Errorf("outcome (-want +got):\n%s", diff)
			}
			got := p.Expect(rig.Want{
				Lines: []string{
					"Starting gVisor",
					"no /bin/git", "no " + job.AgentProgram, "no " + job.PlanFile,
					"uid " + tc.uid + ", under " + job.SharedAgent + " build",
					"checked out main.c",
					"password [MASKED]",
				},
				Lacks: []string{secret},
			})

			uploaded := got.Artifacts["archive"]
			archive, err := zip.NewReader(bytes.NewReader(uploaded), int64(len(uploaded)))
			must(t, err)
			if result, err := fs.ReadFile(archive, "src/result"); string(result) != "made in the sandbox\n" {
				t.Errorf("the artifact holds %q (error: %v)", result, err)
			}
		})
	}
}

func TestAScriptsExitCodeReachesGitLabAndTheManager(t *testing.T) {
	p := startJob(t, gitlabsim.Spec{Script: []string{"exit 42"}, AfterScript: []string{`echo "after $CI_JOB_STATUS"`}})
	want := job.Outcome{Reported: true, Failure: &job.Failure{Reason: gitlab.ScriptFailure, ExitCode: 42, Message: "exit code 42"}}
	if diff := cmp.Diff(want, p.outcome(), cmpopts.IgnoreFields(job.Outcome{}, "Stages")); diff != "" {
		t.Errorf("outcome (-want +got):\n%s", diff)
	}
	p.Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.ScriptFailure, ExitCode: 42, Lines: []string{"after failed"}})
}

func TestACancelStopsTheScriptAndRunsAfterScript(t *testing.T) {
	p := startJob(t, gitlabsim.Spec{
		Script:      []string{`sh -c 'trap "echo got TERM; exit" TERM; echo waiting; while :; do sleep 1; done'`},
		AfterScript: []string{`echo "after $CI_JOB_STATUS"`},
	})
	p.AwaitLine("waiting")
	if build, helper := p.kernelOf(p.build), p.kernelOf(p.helper); build <= 0 || build != helper {
		t.Errorf("the build container runs in gVisor process %d and the helper in %d, want one sandbox", build, helper)
	}

	p.Cancel()
	if diff := cmp.Diff(job.Outcome{Reported: true, Failure: job.Canceled()}, p.outcome(), cmpopts.IgnoreFields(job.Outcome{}, "Stages")); diff != "" {
		t.Errorf("outcome (-want +got):\n%s", diff)
	}
	p.Expect(rig.Want{State: gitlab.Canceled, Lines: []string{"got TERM", "after canceled"}})
}
