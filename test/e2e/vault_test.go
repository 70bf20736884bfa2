//go:build e2e

package e2e

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// startVault starts a real Vault whose role "ci" takes the ID tokens of project 1. It returns its address, and a maker of tokens.
func startVault(t *testing.T, flags ...string) (url string, idToken func(project int) string) {
	t.Helper()
	address := newAddress()
	server := exec.Command("vault", "server", "-dev", "-dev-no-store-token", "-dev-root-token-id", "root", "-dev-listen-address", address)
	server.Args = append(server.Args, flags...)
	server.Env = []string{"HOME=" + t.TempDir()}
	startServer(t, address, server)
	public, private, _ := ed25519.GenerateKey(nil)
	encoded, _ := x509.MarshalPKIXPublicKey(public)
	url = "http://" + address
	for _, step := range [][2]string{
		{"secret/data/ci/db", `{"data": {"password": "from-kv-two", "key": "first-line-of-key\nsecond-line-of-key"}}`},
		{"secret/data/other", `{"data": {"password": "not-for-jobs"}}`},
		{"sys/mounts/old", `{"type": "kv"}`},
		{"old/ci/db", `{"password": "from-kv-$one"}`},
		{"sys/policy/ci", `{"policy": "path \"secret/data/ci/*\" {capabilities = [\"read\"]}\npath \"old/*\" {capabilities = [\"read\"]}"}`},
		{"sys/auth/gitlab", `{"type": "jwt"}`},
		{"auth/gitlab/config", fmt.Sprintf(`{"jwt_supported_algs": ["EdDSA"], "jwt_validation_pubkeys": [%q]}`, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: encoded}))},
		{"auth/gitlab/role/ci", `{"role_type": "jwt", "user_claim": "sub", "bound_audiences": ["vault"], "bound_claims": {"project_id": "1"}, "policies": ["ci"]}`},
	} {
		rig.Eventually(t, "Vault to take "+step[0], func() bool {
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, url+"/v1/"+step[0], strings.NewReader(step[1]))
			request.Header.Set("X-Vault-Token", "root")
			response, err := http.DefaultClient.Do(request)
			return err == nil && response.Body.Close() == nil && response.StatusCode/100 == 2
		})
	}
	part := base64.RawURLEncoding.EncodeToString
	return url, func(project int) string {
		claims := fmt.Appendf(nil, `{"sub": "job", "aud": "vault", "project_id": "%d", "iat": %d, "exp": %d}`, project, time.Now().Unix(), time.Now().Add(time.Hour).Unix())
		signed := part([]byte(`{"alg": "EdDSA"}`)) + "." + part(claims)
		return signed + "." + part(ed25519.Sign(private, []byte(signed)))
	}
}

func TestSecretsFromARealVault(t *testing.T) {
	t.Parallel()
	url, idToken := startVault(t)
	e := newEngine(t)
	manager := e.Start(rig.Config{})
	// These are in the form that GitLab sends.
	fromVault := func(engine, mount, path, field string) string {
		return fmt.Sprintf(`"vault": {"server": {"url": "$VAULT_SERVER_URL", "auth": {"name": "jwt", "path": "gitlab", "data": {"jwt": "${ID_TOKEN}", "role": "ci"}}},
			"engine": {"name": %q, "path": %q}, "path": %q, "field": %q}`, engine, mount, path, field)
	}
	fromManager := fmt.Sprintf(`"gitlab_secrets_manager": {"server": {"url": %q, "inline_auth": {"path": "auth/gitlab/login", "jwt": %q, "role": "ci"}},
		"engine": {"name": "kv-v2", "path": "secret"}, "path": "ci/db", "field": "key"}`, url, idToken(1))
	run := func(project int, secrets string, script []string, pairs ...string) rig.Job {
		var decoded map[string]gitlab.Secret
		if err := json.Unmarshal([]byte(secrets), &decoded); err != nil {
			t.Fatal(err)
		}
		return e.Enqueue(gitlabsim.Spec{
			Script: script, Edit: func(payload *gitlab.Payload) { payload.Secrets = decoded },
			Variables: append(variables(append([]string{"VAULT_SERVER_URL", url, "STAGE", "ci"}, pairs...)...), gitlab.Variable{Key: "ID_TOKEN", Value: idToken(project), Masked: true}),
		})
	}
	run(1, `{"FILE": {`+fromVault("kv-v2", "secret", "$STAGE/db", "password")+`}, "VALUE": {"file": false, `+fromVault("kv-v1", "old", "ci/db", "password")+`}, "KEY": {`+fromManager+`}}`,
		[]string{`echo "plain=$(cat "$FILE") $VALUE $(cat "$KEY")"`, `echo "$(cat "$FILE") $VALUE $(tail -1 "$KEY")" | tr a-z A-Z`},
	).Expect(rig.Want{Lines: []string{"plain=[MASKED] [MASKED] [MASKED]", "FROM-KV-TWO FROM-KV-$ONE SECOND-LINE-OF-KEY"}, Lacks: []string{"from-kv", "line-of-key"}})

	one := func(path, field string) string {
		return `{"PASSWORD": {` + fromVault("kv-v2", "secret", path, field) + `}}`
	}
	show := []string{`echo "found=$(cat "$PASSWORD")"`}
	for job, want := range map[rig.Job]rig.Want{
		run(2, one("ci/db", "password"), show):                                                      refused("the secret PASSWORD", "logging in", "project_id"),
		run(1, one("other", "password"), show):                                                      refused("permission denied"),
		run(1, one("ci/absent", "password"), show):                                                  refused("does not exist"),
		run(1, one("ci/db", "absent"), show):                                                        refused(`the field "absent"`),
		run(1, one("ci/absent", "password"), show, "FF_SECRET_RESOLVING_FAILS_IF_MISSING", "false"): {Lines: []string{"found="}},
		run(1, one("ci/db", "password"), show, "VAULT_SERVER_URL", "http://"+newAddress()):          {State: gitlab.Failed, Once: []string{"connection refused"}},
	} {
		job.Expect(want)
	}
	if log := manager.Log(); strings.Contains(log, "from-kv") || strings.Contains(log, idToken(1)[:60]) {
		t.Error("the manager logged a secret")
	}
}
