//go:build e2e

package e2e

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/berth-ci/berth/test/terminal"
)

func TestEachManagerOfTheChartServesItsOwnJobsTerminals(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	c := newCluster(t)
	c.helm(fmt.Sprintf(`
gitlabUrl: %s
runnerToken: %s
replicas: 2
concurrent: 1
sessionServer: {enabled: true}
runners:
  config: |
    [[runners]]
    kubernetes = {image = %q, pull_policy = "never"}
`, c.GitLab.URL(), c.Runner.Token, toolsImage))
	c.expectTerminalsAtTwoAddresses()
}

// expectTerminalsAtTwoAddresses needs two managers that take one job each.
func (c *cluster) expectTerminalsAtTwoAddresses() {
	hosts := map[string]bool{}
	for range 2 {
		job := terminal.StartJob(c.T, c.Rig)
		job.Connect()
		address, err := url.Parse(job.Session.URL)
		if err != nil {
			c.T.Fatal(err)
		}
		hosts[address.Host] = true
	}
	if len(hosts) != 2 {
		c.T.Errorf("the managers advertise %v", hosts)
	}
}
