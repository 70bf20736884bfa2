//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

func TestServicesReachTheScriptByEachOfItsNames(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	e.Start(rig.Config{})
	const fetch = `until [ -s /builds/names ]; do sleep 0.1; done
for name in $(cat /builds/names); do for try in $(seq 20); do wget -qO- "http://$name:8080/" || echo "missed $name"; done; done >/builds/part
mv /builds/part /builds/fetched; sleep 600`
	e.Enqueue(gitlabsim.Spec{
		Variables: variables("FF_NETWORK_PER_BUILD", "true"), Services: []gitlab.Image{shellService(busybox, "browser", fetch)},
		Script: []string{
			"echo page >/tmp/index.html; httpd -p 8080 -h /tmp", `until wget -qO /dev/null http://127.0.0.1:8080/; do sleep 0.1; done`,
			`echo "build $(hostname)" >/builds/names`, "until [ -e /builds/fetched ]; do sleep 0.1; done", "uniq -c /builds/fetched | xargs",
		},
	}).Expect(rig.Want{Lines: []string{"40 page"}})
	e.expectNoJobs()
}

func TestDockerInspectShowsNoSecret(t *testing.T) {
	t.Parallel()
	const secret = "hunter2hunter2"
	e := newEngine(t)
	e.Start(rig.Config{Table: `container_labels = {url = "$DATABASE_URL"}`})
	const report = `echo "$0 $1 $(id -u) $$ $DATABASE_URL $OWN" >/builds/$0.part; mv /builds/$0.part /builds/$0; exec sleep 600`
	// The image's own entrypoint and command must still apply.
	image := changeImage(t, fmt.Sprintf(`ENTRYPOINT ["sh", "-c", %q]`, "until [ -w /builds ]; do sleep 0.1; done; "+report), `CMD ["first", "default"]`, "USER 1234")
	job := e.Enqueue(gitlabsim.Spec{
		Image:     busybox,
		Variables: append(variables("DATABASE_URL", "db://$SECRET@db", "AUTH", "token:$CI_JOB_TOKEN"), gitlab.Variable{Key: "SECRET", Value: secret, Masked: true}),
		Services: []gitlab.Image{
			{Name: image, Alias: "a", Variables: variables("OWN", "$SECRET")},
			{Name: image, Alias: "b", Command: []string{"second", secret}},
		},
		Edit: withImage(func(image *gitlab.Image) {
			image.Entrypoint = []string{"sh", "-c", `echo "entrypoint $0 $DATABASE_URL"; exec "$@"`, secret}
		}),
		Script: []string{
			"until [ -e /builds/first ] && [ -e /builds/second ]; do sleep 0.1; done", "cat /builds/first /builds/second", `echo "script $DATABASE_URL $AUTH"`,
			"echo waiting", "until [ -e /tmp/go ]; do sleep 0.1; done",
		},
	}).AwaitLine("waiting")
	containers := strings.Fields(e.docker("ps", "-aq", "-f", "label="+e.label, "-f", "label=berth-ci.github.io/job"))
	described := e.docker(slices.Concat([]string{"inspect"}, containers)...)
	if len(containers) != 4 || strings.Contains(described, secret) || strings.Contains(described, job.Token()) {
		t.Errorf("whoever may inspect the %d containers can read a secret", len(containers))
	}
	e.docker("exec", e.container(job, "build"), "touch", "/tmp/go")
	job.Expect(rig.Want{Lines: []string{
		"first default 1234 1 db://[MASKED]@db [MASKED]", "second [MASKED] 1234 1 db://[MASKED]@db ",
		"entrypoint [MASKED] db://[MASKED]@db", "script db://[MASKED]@db token:[MASKED]",
	}})
	e.expectNoJobs()
}
