package jobspec

import (
	"testing"

	"github.com/berth-ci/berth/internal/job"
)

func TestDockerInDockerWithTLSStaysOnTheBridge(t *testing.T) {
	const dind = "docker:29-dind"
	certDir := func(value string) []job.Variable { return []job.Variable{{Key: "DOCKER_TLS_CERTDIR", Value: value}} }
	for name, test := range map[string]struct {
		table          string
		services       []job.Container
		asksForNetwork bool
		wantNetwork    bool
	}{
		"as it comes":              {services: []job.Container{{Image: dind}}},
		"mirrored, and with flags": {services: []job.Container{{Image: "mirror:5000/docker:dind", Command: []string{"--mtu=1400"}, Variables: certDir("/certs")}}},
		"without TLS":              {services: []job.Container{{Image: dind, Variables: certDir("")}}, wantNetwork: true},
		"with its own command":     {services: []job.Container{{Image: dind, Command: []string{"dockerd"}}}, wantNetwork: true},
		"with its own entrypoint":  {services: []job.Container{{Image: dind, Entrypoint: []string{"dockerd"}}}, wantNetwork: true},
		"beside another service":   {services: []job.Container{{Image: dind}, {Image: "postgres"}}, wantNetwork: true},
		"only in a folder's name":  {services: []job.Container{{Image: "dind/postgres"}}, wantNetwork: true},
		"FF_NETWORK_PER_BUILD":     {services: []job.Container{{Image: dind}}, asksForNetwork: true, wantNetwork: true},
		"network_mtu":              {services: []job.Container{{Image: dind}}, table: "network_mtu = 1400", wantNetwork: true},
		"enable_ipv6":              {services: []job.Container{{Image: dind}}, table: "enable_ipv6 = true", wantNetwork: true},
	} {
		t.Run(name, func(t *testing.T) {
			j, _ := review(t, test.table, "")
			j.Plan.Services, j.Plan.OwnNetwork = test.services, test.asksForNetwork
			equal(t, j.WantsNetwork(), test.wantNetwork)
		})
	}
}

func TestAJobsNetworkHasNoLargerMTUThanTheBridge(t *testing.T) {
	for _, test := range []struct{ table, bridge, want string }{
		{"", "1460", "1460"},
		{"", "1500", ""},
		{"", "9000", ""},
		{"", "", ""},
		{"network_mtu = 1480", "1460", "1480"},
	} {
		j, _ := review(t, test.table, "")
		equal(t, j.Network("manager", map[string]string{mtuOption: test.bridge}).Options[mtuOption], test.want)
	}
}
