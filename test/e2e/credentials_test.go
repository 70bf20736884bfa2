//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

func TestAKubeconfigMayUseTheOIDCProvider(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	// A ServiceAccount's token is an ID token of the API server's own. It is valid, so the issuer is not called.
	file := filepath.Join(c.Dir, "kubeconfig")
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	provider := fmt.Sprintf("auth-provider: {name: oidc, config: {idp-issuer-url: %q, client-id: berth, id-token: %s}}", apiServer, c.token)
	before, after, found := strings.Cut(string(text), "token: "+c.token)
	if err := os.WriteFile(file, []byte(before+provider+after), 0o600); err != nil || !found {
		t.Fatalf("the kubeconfig's token was not replaced: %v", err)
	}
	if output, passed := c.Berth(rig.Config{}, "check", "--live"); !passed {
		t.Fatalf("the check says:\n%s", output)
	}
	c.Start(rig.Config{})
	c.Script("echo placed").Expect(rig.Want{Lines: []string{"placed"}})
}

func TestARealVaultThatWantsAClientCertificate(t *testing.T) {
	t.Parallel()
	dir, authorities, address := t.TempDir(), t.TempDir(), newAddress()
	serverCert, serverKey := authorities+"/server.crt", dir+"/server.key"
	clientCert, clientKey := dir+"/client.crt", dir+"/client.key"
	for cert, key := range map[string]string{serverCert: serverKey, clientCert: clientKey} {
		output, err := exec.Command("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
			"-subj", "/CN="+filepath.Base(cert), "-addext", "subjectAltName=DNS:vault.test", "-out", cert, "-keyout", key).CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
	}
	listener := fmt.Sprintf(`{"listener": {"tcp": {"address": %q, "tls_cert_file": %q, "tls_key_file": %q, "tls_client_ca_file": %q, "tls_require_and_verify_client_cert": true}}}`,
		address, serverCert, serverKey, clientCert)
	if err := os.WriteFile(dir+"/vault.json", []byte(listener), 0o600); err != nil {
		t.Fatal(err)
	}
	_, idToken := startVault(t, "-config", dir+"/vault.json")
	var secrets map[string]gitlab.Secret
	if err := json.Unmarshal(fmt.Appendf(nil, `{"PASSWORD": {"vault": {"server": {"url": "https://%s", "auth": {"name": "jwt", "path": "gitlab", "data": {"jwt": %q, "role": "ci"}}},
		"engine": {"name": "kv-v2", "path": "secret"}, "path": "ci/db", "field": "password"}}}`, address, idToken(1)), &secrets); err != nil {
		t.Fatal(err)
	}

	identity := []string{"VAULT_CLIENT_CERT=" + clientCert, "VAULT_CLIENT_KEY=" + clientKey}
	fetched, unfetched := rig.Want{Lines: []string{"FROM-KV-TWO"}}, rig.Want{State: gitlab.Failed, Once: []string{"could not be fetched"}}
	for name, test := range map[string]struct {
		env  []string
		want rig.Want
	}{
		"verified":              {append([]string{"VAULT_CAPATH=" + authorities, "VAULT_TLS_SERVER_NAME=vault.test"}, identity...), fetched},
		"unverified":            {append([]string{"VAULT_SKIP_VERIFY=true"}, identity...), fetched},
		"no authority":          {identity, unfetched},
		"no client certificate": {[]string{"VAULT_SKIP_VERIFY=true"}, unfetched},
	} {
		t.Run(name, func(t *testing.T) {
			r := rig.New(t, gitlabsim.Options{})
			r.Env = test.env
			job := r.Enqueue(gitlabsim.Spec{Script: []string{`echo "$(tr a-z A-Z <"$PASSWORD")"`}, Edit: func(payload *gitlab.Payload) { payload.Secrets = secrets }})
			r.Start(rig.Config{})
			job.Expect(test.want)
		})
	}
}
