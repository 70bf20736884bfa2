//go:build e2e

package e2e

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"syscall"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// noise returns text of that size that does not compress.
func noise(size int) string {
	data := make([]byte, size*3/4)
	_, _ = rand.Read(data)
	return base64.RawURLEncoding.EncodeToString(data)
}

func TestAJobOfSeveralMiBRunsAndIsAdopted(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	first := c.Start(rig.Config{})
	file := noise(3 << 20)
	spec := gitlabsim.Spec{
		Variables: []gitlab.Variable{{Key: "LARGE", Value: file, File: true}},
		Script:    []string{`sha256sum <"$LARGE"`, "until [ -e /tmp/open ]; do sleep 0.5; done", `echo "secret: $SECRET_11"`},
		Services: []gitlab.Image{{
			Name: busybox, Entrypoint: []string{"sh", "-c"}, Command: []string{`echo "${#OWN_0} ${#OWN_10}" >/builds/sizes; sleep 600`},
		}},
		AfterScript: []string{"cat /builds/sizes"},
	}
	for i := range 12 {
		spec.Variables = append(spec.Variables, gitlab.Variable{Key: fmt.Sprint("SECRET_", i), Value: noise(100 << 10), Masked: true})
	}
	for i := range 11 {
		spec.Services[0].Variables = append(spec.Services[0].Variables, gitlab.Variable{Key: fmt.Sprint("OWN_", i), Value: noise(100 << 10)})
	}
	job := c.Enqueue(spec).AwaitLine(fmt.Sprintf("%x  -", sha256.Sum256([]byte(file))))
	first.Stop(syscall.SIGTERM)

	heir := c.Start(rig.Config{})
	c.eventually("the adoption", func() bool { return adopted(heir) == 1 })
	c.kubectl("exec", c.podOf(job).Name, "-c", "build", "--", "touch", "/tmp/open")
	job.Expect(rig.Want{Lines: []string{"secret: [MASKED]", "102400 102400"}})
	c.expectNo("pods,secrets")
}
