//go:build e2e

package chart

import (
	"strings"
	"testing"
)

func TestTheRightToExecComesOnlyWithTheSessionServer(t *testing.T) {
	t.Parallel()
	const (
		operator = "image: {image: berth}\noperator: {enabled: true}\n"
		whole    = `runners: {configOverride: "session_server.listen_address = 'a:1'\n[[runners]]\nexecutor = 'kubernetes'"}`
		enabled  = "sessionServer: {enabled: true}"
	)
	for text, want := range map[string]bool{least: false, operator: false, least + enabled: true, operator + enabled: true, least + whole: true} {
		if got := strings.Contains(render(t, parse(t, text)).Manifest, "pods/exec"); got != want {
			t.Errorf("got %t for:\n%s", got, text)
		}
	}
}

func TestManagersCannotShareAnAdvertisedAddress(t *testing.T) {
	t.Parallel()
	_, err := tryRender(parse(t, least+"replicas: 2\nsessionServer: {enabled: true, advertiseAddress: 'a.example.com:443'}"))
	if err == nil || !strings.Contains(err.Error(), "cannot share one sessionServer.advertiseAddress") {
		t.Errorf("got %v", err)
	}
}
