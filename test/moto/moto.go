// Package moto runs moto, an emulator of Amazon's APIs, for tests. It checks no signature and no policy.
package moto

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth-ci/berth/test/emulator"
)

// Start returns the URL of an empty moto on loopback, which answers for every service. It is stopped when the test ends.
func Start(t *testing.T) string {
	t.Helper()
	program := emulator.Find(t, "moto/bin/moto_server")
	return "http://" + emulator.Start(t, func(host, port string) *exec.Cmd {
		return exec.Command(program, "--host", host, "--port", port)
	})
}

// Setenv points Amazon's SDK in this process at the server, with keys and a region, and away from the machine's own account.
func Setenv(t *testing.T, url string) {
	t.Helper()
	Isolate(t)
	t.Setenv("AWS_ENDPOINT_URL", url)
	t.Setenv("AWS_REGION", "us-east-1")
	t.Setenv("AWS_ACCESS_KEY_ID", "moto")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "moto")
}

// Isolate hides the machine's AWS variables, files and metadata service from this process.
func Isolate(t *testing.T) {
	t.Helper()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "") // so that it is restored
			_ = os.Unsetenv(name)
		}
	}
	dir := t.TempDir()
	t.Setenv("AWS_CONFIG_FILE", filepath.Join(dir, "config"))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", filepath.Join(dir, "credentials"))
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
}
