package jobspec

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-ci/berth/internal/job"
)

const (
	mtuOption  = "com.docker.network.driver.mtu"
	defaultMTU = 1500
)

// loweredMTU returns the MTU of the daemon's bridge if it is below the default, and otherwise 0.
// Docker applies its `mtu` setting to no other network, whose large packets would then be lost.
func loweredMTU(bridgeOptions map[string]string) int {
	if mtu, err := strconv.Atoi(bridgeOptions[mtuOption]); err == nil && mtu < defaultMTU {
		return mtu
	}
	return 0
}

// prefersBridge reports whether the job's only service is Docker-in-Docker with TLS, and the config asks nothing of a job's own network.
// On such a network the only name server is on loopback, so the inner daemon gives its containers Google's instead of the host's.
// A daemon without TLS stays off the bridge, where any other job could use it.
func (j Job) prefersBridge() bool {
	services := j.Plan.Services
	return len(services) == 1 && isDindWithTLS(services[0]) && j.settings.NetworkMTU == 0 && !j.settings.EnableIPv6
}

// isDindWithTLS follows the entrypoint of docker:dind, which turns TLS on if its arguments are only flags and DOCKER_TLS_CERTDIR is not empty.
func isDindWithTLS(service job.Container) bool {
	hasOwnCommand := len(service.Entrypoint) > 0 || len(service.Command) > 0 && !strings.HasPrefix(service.Command[0], "-")
	turnsTLSOff := slices.ContainsFunc(service.Variables, func(variable job.Variable) bool {
		return variable.Key == "DOCKER_TLS_CERTDIR" && variable.Value == ""
	})
	return strings.Contains(path.Base(service.Image), "dind") && !hasOwnCommand && !turnsTLSOff
}
