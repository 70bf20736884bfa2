package registry

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPullSecretsAreReadInTheirOrderAfterTheOtherSources(t *testing.T) {
	dir := t.TempDir()
	for file, text := range map[string]string{
		"second/.dockerconfigjson":  `{"auths": {"both.example.org": {"username": "second"}, "*.cloud.example.org": {"username": "wild"}}}`,
		"first/.dockerconfigjson":   `{"auths": {"both.example.org": {"username": "first"}, "own.example.org": {"username": "first"}}}`,
		"legacy/.dockercfg":         `{"https://old.example.org": {"auth": "b2xkOnB3"}}`,
		"broken/.dockerconfigjson":  `{"auths": "a-password`,
		"unnamed/.dockerconfigjson": `{"auths": {"other.example.org": {"username": "unnamed"}}}`,
	} {
		path := filepath.Join(dir, file)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(text), 0o600))
	}
	t.Setenv(PullSecretsDirVariable, dir)
	t.Setenv(PullSecretsVariable, "absent,broken, first,second,legacy,")
	k := keychain(t, `{"auths": {"own.example.org": {"username": "own"}}}`)
	if found, _ := k.Find(t.Context(), "both.example.org/berth"); found != nil {
		t.Errorf("a job's image gets %+v", found)
	}
	k.AddAgentPullSecrets()
	for host, want := range map[string]string{
		"both.example.org": "first", "own.example.org": "own", "old.example.org": "old", "other.example.org": "",
		"eu.cloud.example.org": "wild", "cloud.example.org": "", "a.eu.cloud.example.org": "", "eu.cloud.example.org:5000": "",
	} {
		found, err := k.Find(t.Context(), host+"/ci/berth:1")
		if err != nil || (found == nil) != (want == "") || found != nil && found.Username != want {
			t.Errorf("%s: got %+v, %v, want %q", host, found, err, want)
		}
	}
	all := strings.Join(k.Warnings, "\n")
	if len(k.Warnings) != 2 || !strings.Contains(all, "pull secret absent") || !strings.Contains(all, "pull secret broken") || strings.Contains(all, "a-password") {
		t.Errorf("the warnings are %q", k.Warnings)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
