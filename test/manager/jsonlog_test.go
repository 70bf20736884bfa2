package manager

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

type logRecord struct {
	Level, Msg, Code string
	Seconds          float64 `json:"duration_s"`
}

// findRecord fails the test unless every line is JSON, and one has that text in its message.
func findRecord(t *testing.T, log, text string) logRecord {
	t.Helper()
	var found *logRecord
	for line := range strings.Lines(log) {
		var record logRecord
		if err := json.Unmarshal([]byte(line), &record); err != nil {
			t.Errorf("not JSON: %s", line)
		}
		if strings.Contains(record.Msg, text) {
			found = &record
		}
	}
	if found == nil {
		t.Fatalf("no record has %q in:\n%s", text, log)
	}
	return *found
}

const jsonLogs = "log_format = 'json'"

func TestAJSONLogGivesDurationsInSeconds(t *testing.T) {
	t.Parallel()
	r := rig.New(t, gitlabsim.Options{})
	manager := r.Start(rig.Config{Global: jsonLogs})
	r.Script("sleep 1").Expect(rig.Want{})
	manager.WaitLog("Job succeeded")
	manager.Stop(syscall.SIGTERM)
	if got := findRecord(t, manager.Log(), "Job succeeded").Seconds; got < 1 || got > rig.Patience.Seconds() {
		t.Errorf("a job of one second took %v", got)
	}
}

func TestAJSONLogEndsInJSONWhateverStopsTheStart(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		config        rig.Config
		env, args     string
		message, code string
	}{
		"a wrong value":        {config: rig.Config{Global: jsonLogs, Runner: "limit = 'one'\noutput_limit = -1"}, message: "runners.limit", code: "wrong-type"},
		"broken TOML":          {config: rig.Config{Global: jsonLogs, Runner: "limit ="}, message: "config.toml:", code: "syntax"},
		"a missing user":       {config: rig.Config{Global: jsonLogs + "\nuser = 'no-such-user'"}, message: "no-such-user"},
		"a missing folder":     {config: rig.Config{Global: jsonLogs}, args: "--working-directory absent", message: "--working-directory"},
		"an unknown flag":      {env: "LOG_FORMAT=json", args: "--bogus", message: "unknown flag"},
		"the format by a flag": {config: rig.Config{Runner: "limit = 'one'"}, args: "--log-format json", message: "runners.limit", code: "wrong-type"},
	} {
		t.Run(name, func(t *testing.T) {
			r := rig.New(t, gitlabsim.Options{})
			r.Env = strings.Fields(c.env)
			output, succeeded := r.Berth(c.config, append([]string{"run"}, strings.Fields(c.args)...)...)
			if got := findRecord(t, output, c.message); succeeded || got.Level != "error" || got.Code != c.code {
				t.Errorf("got %+v in:\n%s", got, output)
			}
		})
	}
}

func TestAJSONLogHoldsWhatACredentialPluginPrints(t *testing.T) {
	t.Parallel()
	r := rig.New(t, gitlabsim.Options{})
	cluster := httptest.NewTLSServer(http.NotFoundHandler())
	defer cluster.Close()
	kubeconfig := filepath.Join(r.Dir, "kubeconfig")
	text := fmt.Sprintf(`{current-context: c, contexts: [{name: c, context: {cluster: c, user: c}}],
clusters: [{name: c, cluster: {server: %q, insecure-skip-tls-verify: true}}],
users: [{name: c, user: {exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never,
  command: sh, args: [-c, "echo please log in again >&2; exit 1"]}}}], apiVersion: v1, kind: Config}`, cluster.URL)
	if err := os.WriteFile(kubeconfig, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	r.Executor = "kubernetes"
	manager := r.Launch(r.TOML(rig.Config{Global: jsonLogs + "\nagent_image = 'berth:1'", Table: fmt.Sprintf("kubeconfig = %q", kubeconfig)}))
	manager.WaitLog("please log in again")
	manager.Kill()
	findRecord(t, manager.Log(), "please log in again")
}
