package agent

import (
	"cmp"
	"crypto/x509"
	"os"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const (
	// mountedCA is where gitlab-runner's helper image looks for private CA certificates.
	mountedCA         = "/etc/gitlab-runner/certs/ca.crt"
	mountedCAVariable = "CA_CERTIFICATES_PATH"
)

// trustMountedCA adds the CA certificates that are mounted in the helper container to the plan's. They apply to every server.
func trustMountedCA(plan *job.Plan) {
	path := cmp.Or(os.Getenv(mountedCAVariable), mountedCA)
	for _, variable := range plan.Variables {
		if variable.Key == mountedCAVariable && !variable.File {
			path = cmp.Or(variable.Value, path)
		}
	}
	text := readJobFile(path)
	if x509.NewCertPool().AppendCertsFromPEM([]byte(text)) {
		plan.GitLab.CA = gitlab.JoinPEM(plan.GitLab.CA, text)
	}
}
