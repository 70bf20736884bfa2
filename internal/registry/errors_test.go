package registry

import "testing"

func TestAPullsErrorIsClassifiedByItsText(t *testing.T) {
	for _, c := range []struct {
		want           Outlook
		image, message string
	}{
		{MayPass, "alpine:3", "toomanyrequests: You have reached your unauthenticated pull rate limit. https://www.docker.com/increase-rate-limit"},
		{MayPass, "alpine:3", "too many requests to registry"},
		{MayPass, "alpine:3", "received unexpected HTTP status: 503 Service Unavailable"},
		{MayPass, "alpine:3", `Get "https://registry-1.docker.io/v2/": net/http: TLS handshake timeout`},
		{MayPass, "alpine:3", "unexpected EOF"},
		// A registry may send its rate limit as a denial.
		{MayPass, "app", "pull access denied for app, repository does not exist or may require 'docker login': denied: request exceeded pull rate limit"},

		{Hopeless, "app", "pull access denied for app, repository does not exist or may require 'docker login': denied: requested access to the resource is denied"},
		{Hopeless, "alpine:0", "manifest for alpine:0 not found: manifest unknown: manifest unknown"},
		{Hopeless, "alpine:3", "no matching manifest for linux/s390x in the manifest list entries"},
		{Hopeless, "registry.invalid/app", `Get "https://registry.invalid/v2/": dial tcp: lookup registry.invalid: no such host`},
		{Hopeless, "registry.invalid/app", `Get "https://registry.invalid/v2/": http: server gave HTTP response to HTTPS client`},
		// The image's name does not count, whether it is quoted or not.
		{Hopeless, "tools/timeout:1", "manifest for tools/timeout:1 not found: manifest unknown: manifest unknown"},
		{Hopeless, "timeout:1", `failed to resolve reference "docker.io/library/timeout@sha256:0a1b": not found`},

		{Refused, "localhost:5000/app", `Get "http://localhost:5000/v2/": dial tcp 127.0.0.1:5000: connect: connection refused`},
		{Unknown, "alpine:3", "failed to register layer: write /usr/lib/libc.so: no space left on device"},
	} {
		if got := Judge(c.message, c.image); got != c.want {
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
