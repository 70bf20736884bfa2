package jobs

import (
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

var serviceCases = []jobCase{
	{"a service is waited for, and its log can be shown", inContainers, service},
	{"a service that ends before its port opens has its last lines in the log", inContainers, deadService},
	{"a service that dies does not end the wait for another", inContainers, otherDeadService},
}

// withService returns a job whose service runs that script, and has a masked $PASSWORD.
func withService(serviceScript string, script ...string) gitlabsim.Spec {
	return gitlabsim.Spec{
		Variables: append(noCheckout(), gitlab.Variable{Key: "DB_PASSWORD", Value: "hunter2hunter2", Masked: true}),
		Services: []gitlab.Image{{
			Name: "testbed.local/busybox:1", Alias: "db", Entrypoint: []string{"sh", "-c"}, Command: []string{serviceScript},
			Variables: vars("PASSWORD", "$DB_PASSWORD", "HEALTHCHECK_TCP_PORT", "8080"),
		}},
		Script: script,
	}
}

// The script runs on until the service's lines have come, since the agent waits only a few seconds for the last ones.
func service(t *testing.T, r *rig.Rig) {
	spec := withService(`echo "starting with $PASSWORD"; sleep 4; echo "served[$DB_PASSWORD]" >/tmp/index.html; exec httpd -f -v -p 8080 -h /tmp`,
		"wget -qO- http://db:8080/", "wget -qO /dev/null http://testbed.local-busybox:8080/absent || true", "sleep 900")
	spec.Variables = append(spec.Variables, vars("CI_DEBUG_SERVICES", "true")...)
	job := r.Enqueue(spec)
	rig.Eventually(t, "the service's last line", func() bool { return strings.Contains(job.Snapshot().Text(), "response:404") })
	job.Abort()
	job.Expect(rig.Want{
		State: gitlab.Canceled,
		Lines: []string{"served[]"}, Once: []string{"[service:db] starting with [MASKED]", "response:200", "response:404"}, Lacks: []string{"hunter2", "WARNING"},
	})
}

// As under gitlab-runner, that fails the job on Kubernetes, and only warns on Docker.
func deadService(_ *testing.T, r *rig.Rig) {
	wants := map[rig.Job]rig.Want{}
	for _, code := range []string{"3", "0"} {
		want := rig.Want{
			State: gitlab.Failed, Reason: gitlab.ScriptFailure, ExitCode: 7,
			Once: []string{"service db", "exit code " + code, "FATAL: bad password [MASKED]"}, Lacks: []string{"hunter2", "wait_for_services_timeout"},
		}
		if r.Executor == "kubernetes" {
			want.Reason, want.ExitCode, want.Lacks = gitlab.SystemFailure, 0, append(want.Lacks, "$ exit 7")
		}
		wants[r.Enqueue(withService(`echo "FATAL: bad password $PASSWORD"; sleep 2; exit `+code, "exit 7"))] = want
	}
	for job, want := range wants {
		job.Expect(want)
	}
}

// The log need not name the dead service: on a busy machine, the script can end before the manager has told the agent.
func otherDeadService(_ *testing.T, r *rig.Rig) {
	spec := withService(`sleep 6; echo served >/tmp/index.html; exec httpd -f -p 8080 -h /tmp`, "wget -qO- http://db:8080/")
	spec.Services = append(spec.Services, gitlab.Image{Name: "testbed.local/busybox:1", Alias: "other", Command: []string{"false"}})
	r.Enqueue(spec).Expect(rig.Want{Lines: []string{"served"}})
}
