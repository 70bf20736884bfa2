//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/berth-ci/berth/internal/secrets/secretstest"
	"github.com/berth-ci/berth/test/rig"
)

// The manager fetches secrets in the same way for every executor, and test/clouds has those cases. Here they reach containers.
func TestTheCloudsSecretsReachContainers(t *testing.T) {
	t.Parallel()
	clouds := secretstest.Start(t, map[string][]string{"db": {"hush-$value"}, "key": {"hush-line-one\nhush-line-two\n"}})
	for _, r := range []*rig.Rig{newEngine(t).Rig, newCluster(t).Rig} {
		caFile := filepath.Join(r.Dir, "clouds.pem")
		if err := os.WriteFile(caFile, []byte(clouds.CA()), 0o600); err != nil {
			t.Fatal(err)
		}
		r.Env = append(r.Env, clouds.Env()...)
		r.Start(rig.Config{Runner: fmt.Sprintf("tls-ca-file = %q", caFile)})
		r.Enqueue(secretstest.Job(t, `{"KEY": {`+secretstest.Google("key", "latest")+`}, "VALUE": {"file": false, `+clouds.Azure("db", "")+`}}`,
			`echo "plain=$VALUE"; cat "$KEY"`, `echo "$VALUE $(tail -1 "$KEY")" | tr a-z A-Z`,
		)).Expect(rig.Want{Lines: []string{"plain=[MASKED]", "HUSH-$VALUE HUSH-LINE-TWO"}, Lacks: []string{"hush"}})
	}
}
