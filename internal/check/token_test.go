package check

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/config"
)

func TestCheckSaysWhetherATokenIsRotated(t *testing.T) {
	const entry = "concurrent = 1\n[[runners]]\nurl = 'https://gitlab.test'\nexecutor = 'shell'\ntoken = 'glrt-literal'\n"
	const expiring = entry + "token_expires_at = 2030-01-31T12:00:00Z\n"
	const flag = "feature_flags." + config.DisableRotationFlag
	const inPod = "KUBERNETES_SERVICE_HOST=127.0.0.1"
	for name, c := range map[string]struct {
		text, env string
		mode      os.FileMode
		want      string
	}{
		"it never expires":  {text: entry + "token_expires_at = 0001-01-01T00:00:00Z"},
		"it is rotated":     {text: expiring, want: "info token-rotates: the manager rotates the token"},
		"that is asked for": {text: expiring + flag + " = false"},
		"the flag is on":    {text: expiring + flag + " = true", want: "since " + config.DisableRotationFlag + " is on, so this runner gets no jobs after 2030-01-31"},
		"it is read-only":   {text: expiring, mode: 0o400, want: "warning token-expires: the token is not rotated, since the config is read-only"},
		"in a pod":          {text: expiring, env: inPod, want: "ends with the pod"},
		"in a pod, by wish": {text: expiring + flag + " = false", env: inPod},
		"a variable":        {text: strings.Replace(expiring, "glrt-literal", "${TOKEN}", 1), env: "TOKEN=glrt-abc", want: "the token comes from a variable"},
		"register's variable": {
			text: expiring, env: config.ApplyVariablesVariable + "=true CI_SERVER_TOKEN=glrt-abc", want: "the token comes from a variable",
		},
		"an inline list": {
			text: "concurrent = 1\nrunners = [{url = 'https://gitlab.test', executor = 'shell', token = 'glrt-literal', token_expires_at = 2030-01-31T12:00:00Z}]",
			want: "inline list",
		},
		"Helm values": {text: "runners:\n  configOverride: |\n    " + strings.ReplaceAll(expiring, "\n", "\n    "), want: "read-only copy"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("KUBERNETES_SERVICE_HOST", "")
			for each := range strings.FieldsSeq(c.env) {
				name, value, _ := strings.Cut(each, "=")
				t.Setenv(name, value)
			}
			path := filepath.Join(t.TempDir(), "config")
			if err := os.WriteFile(path, []byte(c.text), cmp.Or(c.mode, 0o600)); err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, f := range ReadFile(path).Findings() {
				if slices.Contains([]string{config.CodeTokenExpires, CodeTokenRotates}, f.Code) {
					got = append(got, string(f.Severity)+" "+f.Code+": "+f.Message)
				}
			}
			if len(got) != min(len(c.want), 1) || !strings.Contains(strings.Join(got, ""), c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
