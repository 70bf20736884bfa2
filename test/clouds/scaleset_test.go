package clouds

import (
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/pool/azure/azuretest"
	"github.com/berth-ci/berth/internal/sshlink/sshtest"
	"github.com/berth-ci/berth/test/rig"
)

// The scale set is a fake, whose first machine is an SSH server on loopback.
func TestAJobRunsOnAScaleSet(t *testing.T) {
	t.Parallel()
	scaleSet := azuretest.New()
	scaleSet.Properties = `{"orchestrationMode": "Uniform", "overprovision": true}`
	server := httptest.NewTLSServer(scaleSet)
	t.Cleanup(server.Close)
	machine := sshtest.Start(t, sshtest.Options{})
	_, port, _ := net.SplitHostPort(machine.Address)

	r := newRig(t)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	r.Env = append(workloadIdentity(t), "SSL_CERT_FILE="+writeFile(t, t.TempDir(), "ca.pem", string(certificate)), "SUBSCRIPTION=sub")
	r.Executor = "instance"
	config := rig.Config{Tail: fmt.Sprintf(`[runners.autoscaler]
plugin = "azure:latest"
max_instances = 1
max_use_count = 1
update_interval_when_expecting = "100ms"
plugin_config = {name = "ci", subscription_id = "${SUBSCRIPTION}", resource_group_name = "CI", endpoint = %q}
connector_config = {password = %q, use_static_credentials = true, protocol_port = %s}`, server.URL, machine.Password, port)}

	if output, passed := r.Berth(config, "check", "--live"); !passed || !strings.Contains(output, "lists 0 machines") || !strings.Contains(output, "overprovision") {
		t.Errorf("the check says:\n%s", output)
	}

	job := r.Script("echo $HOME")
	manager := r.LaunchCommand("run-single", r.TOML(config), "--runner", "rig", "--max-builds", "1")
	job.Expect(rig.Want{Lines: []string{machine.Home}})
	if code := manager.Wait(); code != 0 {
		t.Errorf("the manager exited with %d", code)
	}
	scaleSet.With(func() {
		if scaleSet.Requests[azuretest.Update] != 1 || len(scaleSet.Machines) > 0 {
			t.Errorf("%d machines are left after the requests %v", len(scaleSet.Machines), scaleSet.Requests)
		}
	})
}
