package dockermachine

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/pool"
)

// storeWithOneMachine returns a provider whose docker-machine is that script, and the only program in $PATH.
func storeWithOneMachine(t *testing.T, script string) (provider *Provider, name string) {
	t.Helper()
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	t.Setenv("MACHINE_STORAGE_PATH", dir)
	name = "berth-owner-ci-1700000000-0123abcd"
	must(t, os.MkdirAll(filepath.Join(dir, "machines", name), 0o700))
	must(t, os.WriteFile(filepath.Join(dir, program), []byte("#!/bin/sh\n"+script), 0o700))
	provider, err := Open(config.Machine{Name: "ci-%s"}, "owner")
	must(t, err)
	return provider, name
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectStateAfterProbe(t *testing.T, provider *Provider, name string, want pool.State) {
	t.Helper()
	provider.Probe(t.Context(), name)
	listing, err := provider.List(t.Context())
	if err != nil || len(listing.Instances) != 1 || listing.Instances[0].State != want {
		t.Errorf("got %+v, %v; want one that is %s", listing.Instances, err, want)
	}
}

func TestAMachineHasEndedIfItsStatusIsStopped(t *testing.T) {
	for status, want := range map[string]pool.State{
		"Running": pool.StateRunning,
		"Error":   pool.StateRunning,
		"Stopped": pool.StateDeleting,
	} {
		t.Run(status, func(t *testing.T) {
			provider, name := storeWithOneMachine(t, "echo "+status)
			expectStateAfterProbe(t, provider, name, want)
		})
	}
}

// The messages are those that docker-machine, its drivers and their clouds have given to other users, and one of bash's.
func TestAMachineHasEndedIfItsDriverCannotFindIt(t *testing.T) {
	for _, c := range []struct {
		name, message string
		want          pool.State
	}{
		{"Google", "googleapi: Error 404: The resource 'projects/123/zones/europe-west1-d/instances/runner-123' was not found, notFound", pool.StateDeleting},
		{"Amazon", "InvalidInstanceID.NotFound: The instance ID 'i-035b8268e714a911b' does not exist", pool.StateDeleting},
		{"vSphere", "vm 'tools-4ddfc6b1-544b-4004-8a44-603c6f2e5a16' not found", pool.StateDeleting},
		{"VirtualBox", "error getting state for host dev: machine does not exist", pool.StateDeleting},
		{"the store", `Host does not exist: "collab-manager-1"`, pool.StateDeleting},
		{"a missing driver", `Driver "virtualbox" not found. Do you have the plugin binary accessible in your PATH?`, pool.StateRunning},
		{"a missing driver, by name", `Driver "aliyunecs" not found. Do you have the plugin binary "docker-machine-driver-aliyunecs" accessible in your PATH?`, pool.StateRunning},
		{"a wrapper script's missing program", "/usr/local/bin/docker-machine: line 2: aws: command not found", pool.StateRunning},
		{"wrong credentials", "Non-200 API response: code=401 message=AWS was not able to validate the provided access credentials", pool.StateRunning},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv("MESSAGE", c.message)
			provider, name := storeWithOneMachine(t, `echo "$MESSAGE" >&2; exit 1`)
			expectStateAfterProbe(t, provider, name, c.want)
		})
	}
}

func TestAMachineHasNotEndedBecauseDockerMachineItselfIsMissing(t *testing.T) {
	provider, name := storeWithOneMachine(t, "echo Running")
	must(t, os.Remove(filepath.Join(Store(), program)))
	expectStateAfterProbe(t, provider, name, pool.StateRunning)
}
