//go:build e2e

package e2e

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

func TestAPodHasTheAgentsLoginAndItsServiceAccountsToo(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	agentHost, other := privateImage(t)
	push(t, agentImage, agentHost, "team/berth:1")
	writeFile(t, c.Dir+"/pull/registry/.dockerconfigjson", dockerConfig(agentHost, registryPassword))
	c.Env = append(c.Env, "BERTH_AGENT_PULL_SECRETS=registry", "BERTH_AGENT_PULL_SECRETS_DIR="+c.Dir+"/pull", "BERTH_AGENT_IMAGE="+agentHost+"/team/berth:1")

	jobHost, image := privateImage(t)
	c.kubectl("create", "secret", "docker-registry", "account", "--docker-server="+jobHost, "--docker-username=ci", "--docker-password="+registryPassword)
	c.kubectl("patch", "serviceaccount", "default", "-p", `{"imagePullSecrets": [{"name": "account"}]}`)

	c.Start(rig.Config{})
	c.Enqueue(gitlabsim.Spec{Image: image, Script: []string{"true"}}).Expect(rig.Want{})
	c.Enqueue(gitlabsim.Spec{Image: other, Script: []string{"true"}}).Expect(systemFailure("that the job has credentials"))
}

func TestAConfigWrittenForGitLabRunnersHelperRuns(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	manager := c.Start(rig.Config{Table: `helper_image = "testbed.local/gitlab-runner-helper:x86_64-v${CI_RUNNER_VERSION}"
pod_security_context.run_as_non_root = true`})
	manager.WaitLog("helper_image")
	got := c.Enqueue(gitlabsim.Spec{
		Image: "testbed.local/nonroot:1", Script: []string{`echo "user=$(id -u)"`, "echo more >> README.md"},
		Artifacts: []gitlab.Artifact{{Paths: []string{"README.md"}}},
	}).Expect(rig.Want{Lines: []string{"user=1000"}})
	if len(got.Artifacts) != 1 {
		t.Error("the helper uploaded nothing")
	}
}

func TestTheHelpersMountedAuthorityIsTrustedByGit(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	address, certificate := serveTLS(t)
	c.kubectl("create", "secret", "generic", "authority", "--from-literal=ca.crt="+certificate)
	c.Start(rig.Config{Table: `volumes.secret = [{name = "authority", mount_path = "/etc/gitlab-runner/certs", read_only = true}]`})
	library, err := c.GitLab.AddProject("group/library", nil)
	if err != nil {
		t.Fatal(err)
	}
	project, err := c.GitLab.AddProject("group/app",
		map[string]string{".gitmodules": fmt.Sprintf("[submodule \"lib\"]\npath = lib\nurl = %s/library.git\n", address)},
		gitlabsim.Submodule{Path: "lib", Project: library})
	if err != nil {
		t.Fatal(err)
	}
	// The server has no such repository, which git can only learn over a connection that it trusts.
	got := c.Enqueue(gitlabsim.Spec{Project: project, Variables: variables("GIT_SUBMODULE_STRATEGY", "normal"), Script: []string{"true"}}).
		Expect(rig.Want{State: gitlab.Failed, Lacks: []string{"certificate"}})
	expectText(t, got.Text(), "library.git/' not found")
}

// serveTLS answers 404 to the node's pods, under a certificate of its own.
func serveTLS(t *testing.T) (address, certificate string) {
	t.Helper()
	chain, key, err := cert.GenerateSelfSignedCertKey(nodeIP, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", nodeIP+":0")
	if err != nil {
		t.Fatal(err)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.NotFoundHandler()}, TLS: &tls.Config{Certificates: []tls.Certificate{pair}}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL, string(chain)
}
