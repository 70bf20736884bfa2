package jobs

import (
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

func addedMasks(t *testing.T, r *rig.Rig) {
	got := r.Enqueue(gitlabsim.Spec{
		Edit: withHookBefore(`echo "::add-mask::hook-of-$CI_JOB_NAME"`),
		Script: []string{
			`echo "::add-mask::"; echo "hook=hook-of-$CI_JOB_NAME"`,
			`echo "::add-mask::written-out"`,
			`printf '::add-'; sleep 0.1; printf 'mask::split-%s' of; sleep 0.1; echo "-$CI_JOB_NAME"`,
			// Each value is on standard error at once, which is another pipe.
			`for i in $(seq 200); do token=token-$i-of-$CI_JOB_NAME; echo "::add-mask::$token"; echo "stderr=$token" >&2; done`,
			`echo "LAST=$token" >> "$GITLAB_ENV"`,
		},
		AfterScript: []string{`echo "after=$LAST split-of-$CI_JOB_NAME"`},
		Artifacts:   []gitlab.Artifact{{Paths: []string{"$LAST"}}},
	}).Expect(rig.Want{
		Lines: []string{"hook=[MASKED]", "after=[MASKED] [MASKED]", `$ echo "LAST=$token" >> "$GITLAB_ENV"`},
		Once:  []string{"[MASKED]: no matching files"}, Lacks: []string{"-of-job", "written-out"},
	})
	if count := strings.Count(got.Text(), "stderr=[MASKED]"); count != 200 {
		t.Errorf("%d of 200 lines are in the log", count)
	}
}

func tooManyMasks(_ *testing.T, r *rig.Rig) {
	r.Enqueue(gitlabsim.Spec{
		Variables: noCheckout(),
		Script:    []string{`seq 1001 | sed "s/.*/::add-mask::&-of-$CI_JOB_NAME/"`, `echo "1001-of-$CI_JOB_NAME"`, "exit 3"},
	}).Expect(rig.Want{
		State: gitlab.Failed, ExitCode: 3, Lines: []string{"ERROR: Job failed: exit code 3"},
		Once: []string{"more than 1000 masks"}, Lacks: []string{"-of-job"},
	})
}
