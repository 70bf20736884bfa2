package jobs

import (
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

func disabledUmask(_ *testing.T, r *rig.Rig) {
	own, other := "FF_DISABLE_UMASK_FOR_DOCKER_EXECUTOR", "FF_DISABLE_UMASK_FOR_KUBERNETES_EXECUTOR"
	if r.Executor == "kubernetes" {
		own, other = other, own
	}
	ignored := r.Enqueue(gitlabsim.Spec{
		Project:   addProject(r, "jobs/open", map[string]string{"file": ""}),
		Variables: vars(other, "true", own, "maybe"), Script: []string{"stat -c mode=%a file"},
	})
	r.Enqueue(gitlabsim.Spec{
		Project:   addProject(r, "jobs/closed", map[string]string{"src/file": ""}),
		Variables: append(vars(own, "true"), gitlab.Variable{Key: "KEY_FILE", Value: "key", File: true}),
		Script: []string{
			`echo "open=$(find . "$RUNNER_TEMP_PROJECT_DIR" ! -type l -perm -002), foreign=$(find . ! -user 1000)"`,
			`echo $(stat -c %a . src src/file "$KEY_FILE")`,
			`echo edited > src/file; touch new; mkdir ../sibling; echo A=1 >> "$GITLAB_ENV"; git fetch -q origin`,
		},
		Edit: func(payload *gitlab.Payload) {
			payload.Image.Name = "testbed.local/tools:1"
			payload.Image.ExecutorOpts.Docker.User = "1000"
			payload.Image.ExecutorOpts.Kubernetes.User = "1000"
		},
	}).Expect(rig.Want{Lines: []string{"open=, foreign=", "755 755 644 644"}, Lacks: []string{"WARNING"}})
	ignored.Expect(rig.Want{Lines: []string{"mode=666"}, Once: []string{own}})
}
