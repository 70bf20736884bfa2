//go:build e2e

// Package e2e runs the built programs on the test bed's real API server, kubelet, containerd and Docker,
// with a real registry, S3 server and Vault. Only GitLab and Amazon's STS are simulated.
package e2e

import (
	"flag"
	"testing"

	"github.com/berth-ci/berth/test/rig"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so the number of cores is the wrong default. A flag on the command line still wins.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	rig.Main(m)
}

// leaveToReleaseCheck skips a slow test in `make test`. `make race` runs it.
func leaveToReleaseCheck(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("it is slow")
	}
}
