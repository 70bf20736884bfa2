package docker

import (
	"errors"
	"testing"

	"github.com/berth-ci/berth/internal/executor/diagnose"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

func TestADaemonsMessageIsTakenForOneThingOnly(t *testing.T) {
	classes := map[string]func(error) bool{
		"out of networks":    isOutOfNetworks,
		"name taken":         isNameConflict,
		"agent missing":      isAgentMissing,
		"connection":         isConnectionError,
		"wrong architecture": func(err error) bool { return diagnose.ShowsWrongArchitecture(err.Error()) },
	}
	for _, c := range []struct{ class, message string }{
		// Docker and runc.
		{"out of networks", "all predefined address pools have been fully subnetted"},
		{"out of networks", "could not find an available, non-overlapping IPv4 address pool among the defaults to assign to the network"},
		{"agent missing", `unable to start container process: exec: "/usr/bin/berth-agent": stat /usr/bin/berth-agent: no such file or directory`},
		{"wrong architecture", "exec /bin/sh: exec format error"},
		{"", "mkdir /var/lib/docker/overlay2/0a1b-init: no space left on device"},
		// Podman and crun.
		{"out of networks", "could not find free subnet from subnet pools"},
		{"name taken", "network name berth-owner-9 already used: network already exists"},
		{"name taken", "volume with name cache already exists: volume already exists"},
		{"name taken", "You have to remove that container to be able to reuse that name: that name is already in use"},
		{"agent missing", "crun: executable file `/usr/bin/berth-agent` not found in $PATH: No such file or directory"},
		{"", "database is locked"},
	} {
		for class, matches := range classes {
			if got := matches(errors.New("Error response from daemon: " + c.message)); got != (class == c.class) {
				t.Errorf("%s is %t for: %s", class, got, c.message)
			}
		}
	}
}

func TestAJobsMistakesAreNotTheRunners(t *testing.T) {
	for message, want := range map[string]gitlab.FailureReason{
		// Docker and runc.
		`unable to start container process: exec: "absent": executable file not found in $PATH: unknown`: gitlab.ConfigurationError,
		`unable to start container process: exec: "/etc/passwd": permission denied: unknown`:             gitlab.ConfigurationError,
		"unable to find user nobody: no matching entries in passwd file":                                 gitlab.ConfigurationError,
		"no command specified": gitlab.ConfigurationError,
		`could not select device driver "" with capabilities: [[gpu]]`: gitlab.SystemFailure,
		// Podman and crun.
		"crun: executable file `absent` not found in $PATH: No such file or directory":    gitlab.ConfigurationError,
		"crun: open executable: Operation not permitted: OCI permission denied":           gitlab.ConfigurationError,
		"container create: no command or entrypoint provided, and no CMD or ENTRYPOINT":   gitlab.ConfigurationError,
		"crun: setrlimit `RLIMIT_NOFILE`: Operation not permitted: OCI permission denied": gitlab.SystemFailure,
	} {
		if got := job.AsFailure(startFailure("the service", "image", errors.New(message))); got.Reason != want {
			t.Errorf("%s: got %s, want %s", message, got.Reason, want)
		}
	}
}

func TestAPullsErrorLosesItsJSON(t *testing.T) {
	for message, want := range map[string]string{
		`Error response from daemon: {"message":"too many requests to registry"}`: "too many requests to registry",
		`Error response from daemon: manifest unknown`:                            "Error response from daemon: manifest unknown",
	} {
		equal(t, "the error", unwrapJSON(errors.New(message)).Error(), want)
	}
}
