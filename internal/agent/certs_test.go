package agent

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/berth-ci/berth/internal/job"
)

func TestTheHelperTrustsAMountedFileOnlyIfItHoldsCertificates(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	for content, want := range map[string]string{certificate: certificate, "a token": ""} {
		file := filepath.Join(t.TempDir(), "ca.crt")
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		plan := &job.Plan{Variables: []job.Variable{{Key: mountedCAVariable, Value: file}}}
		trustMountedCA(plan)
		if plan.GitLab.CA != want {
			t.Errorf("from %q, the plan trusts %q", content, plan.GitLab.CA)
		}
	}
}
