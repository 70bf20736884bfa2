package registry

import (
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

func keychain(t *testing.T, config string) *Keychain {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("DOCKER_CONFIG", "")
	return NewKeychain(job.Logins{Config: config, Credentials: []gitlab.Credential{
		{URL: "registry.example.com", Username: "sent"}, {URL: "registry.example.com/deep/er", Username: "deeper"},
	}})
}

func TestAnImageGetsTheLoginWithTheLongestPath(t *testing.T) {
	k := keychain(t, "\ufeff"+`{"auths": {"https://index.docker.io/v1/": {"auth": "aHViOnB3Cg=="}, "REGISTRY.example.com": {"username": "job"}}}`)
	for image, want := range map[string]string{
		"alpine": "hub:pw", "index.docker.io/group/app:1": "hub:pw", "registry.example.com/app": "job:", "registry.example.com/deep/er/app:1": "deeper:",
		"registry.example.com/deep/erosion": "job:", "registry.example.com.example.org/app": "", "registry.example.com:5000/app": "",
	} {
		found, err := k.Find(t.Context(), image)
		if err != nil || (found == nil) != (want == "") || found != nil && found.Username+":"+found.Password != want {
			t.Errorf("%s: got %+v, %v, want %q", image, found, err, want)
		}
	}
}

func TestAPullSecretHoldsOnlyTheJobsImages(t *testing.T) {
	k := keychain(t, `{"auths": {"other.example.com": {"username": "unused"}}}`)
	const want = `{"auths":{"registry.example.com/app":{"username":"sent"}}}`
	secret := PullSecret{}
	for _, image := range []string{"registry.example.com/app:1", "registry.example.com/app:2", "alpine"} {
		secret.Add(t.Context(), k, image)
	}
	if got := string(secret.Encode()); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTheJobAndTheAgentMayHaveDifferentLoginsForDockerHub(t *testing.T) {
	secret := PullSecret{}
	secret.Add(t.Context(), keychain(t, `{"auths": {"docker.io": {"username": "job"}}}`), "team/app")
	secret.Add(t.Context(), keychain(t, `{"auths": {"docker.io": {"username": "agent"}}}`), "team/berth")
	const want = `{"auths":{"https://index.docker.io/v1/":{"username":"job"},"index.docker.io":{"username":"agent"}}}`
	if got := string(secret.Encode()); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAJobCannotNameAnyProgramAsItsHelper(t *testing.T) {
	if _, err := keychain(t, `{"credsStore": "x/../../../bin/true"}`).Find(t.Context(), "alpine"); err == nil || !strings.Contains(err.Error(), "not the name") {
		t.Errorf("got %v", err)
	}
}
