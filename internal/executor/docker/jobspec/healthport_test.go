package jobspec

import (
	"encoding/json"
	"net/netip"
	"testing"

	"github.com/moby/moby/api/types/image"

	"github.com/berth-ci/berth/internal/job"
)

func TestAHealthPortMayComeFromTheServiceTheJobOrTheImage(t *testing.T) {
	inJob := func(key, value string) []job.Variable { return []job.Variable{{Key: key, Value: value}} }
	const inImage = `"HEALTHCHECK_TCP_PORT=3"`
	for name, test := range map[string]struct {
		service  job.Container
		imageEnv string
		want     string
	}{
		"the service's comes first": {job.Container{HealthPort: 1, Variables: inJob("healthcheck_tcp_port", "2")}, inImage, "1"},
		"then the job's":            {job.Container{Variables: inJob(job.HealthPortVariable, "2")}, inImage, "2"},
		"in any case":               {job.Container{Variables: inJob("healthcheck_TCP_PORT", "2")}, "", "2"},
		"then the image's":          {job.Container{}, inImage, "3"},
		"and then what it exposes":  {job.Container{Variables: inJob(job.HealthPortVariable, "70000")}, "", "4"},
	} {
		t.Run(name, func(t *testing.T) {
			var found image.InspectResponse
			if err := json.Unmarshal([]byte(`{"Config": {"ExposedPorts": {"4/tcp": {}}, "Env": [`+test.imageEnv+`]}}`), &found); err != nil {
				t.Fatal(err)
			}
			equal(t, Endpoints(test.service, found, netip.MustParseAddr("192.0.2.9")), []string{"192.0.2.9:" + test.want})
		})
	}
}
