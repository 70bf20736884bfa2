package registry

import "testing"

func TestAPullsErrorIsClassifiedByItsText(t *testing.T) {
	for _, c := range []struct {
		want           PullErrorClass
		image, message string
	}{
		{Transient, "alpine:3", "toomanyrequests: You have reached your unauthenticated pull rate limit. https://www.docker.com/increase-rate-limit"},
		{Transient, "alpine:3", "too many requests to registry"},
		{Transient, "alpine:3", "received unexpected HTTP status: 503 Service Unavailable"},
		{Transient, "alpine:3", `Get "https://registry-1.docker.io/v2/": net/http: TLS handshake timeout`},
		{Transient, "alpine:3", "unexpected EOF"},
		// A registry may send its rate limit as a denial.
		{Transient, "app", "pull access denied for app, repository does not exist or may require 'docker login': denied: request exceeded pull rate limit"},

		{Permanent, "app", "pull access denied for app, repository does not exist or may require 'docker login': denied: requested access to the resource is denied"},
		{Permanent, "alpine:0", "manifest for alpine:0 not found: manifest unknown: manifest unknown"},
		{Permanent, "alpine:3", "no matching manifest for linux/s390x in the manifest list entries"},
		{Permanent, "registry.invalid/app", `Get "https://registry.invalid/v2/": dial tcp: lookup registry.invalid: no such host`},
		{Permanent, "registry.invalid/app", `Get "https://registry.invalid/v2/": http: server gave HTTP response to HTTPS client`},
		// The image's name does not count, whether it is quoted or not.
		{Permanent, "tools/timeout:1", "manifest for tools/timeout:1 not found: manifest unknown: manifest unknown"},
		{Permanent, "timeout:1", `failed to resolve reference "docker.io/library/timeout@sha256:0a1b": not found`},

		{ConnectionRefused, "localhost:5000/app", `Get "http://localhost:5000/v2/": dial tcp 127.0.0.1:5000: connect: connection refused`},
		{Unknown, "alpine:3", "failed to register layer: write /usr/lib/libc.so: no space left on device"},
	} {
		if got := ClassifyPullError(c.message, c.image); got != c.want {
			t.Errorf("got %d, want %d for: %s", got, c.want, c.message)
		}
	}
}

func TestACredentialHelperWithNoLoginIsToldFromOneThatIsBroken(t *testing.T) {
	for output, want := range map[string]bool{
		"credentials not found in native keychain\n":     true,
		"Cannot autolaunch D-Bus without X11 $DISPLAY\n": false,
	} {
		if got := helperHasNoLogin([]byte(output)); got != want {
			t.Errorf("got %t for: %s", got, output)
		}
	}
}
