package register

import (
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/berth-ci/berth/internal/config"
)

// converse runs Ask on a real terminal. The script alternates text to wait for and keys to type. It returns the screen.
func converse(t *testing.T, request *Request, script ...string) (string, error) {
	t.Helper()
	user, terminal, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer user.Close()
	defer time.AfterFunc(30*time.Second, func() { _ = terminal.Close() }).Stop()
	done := make(chan error, 1)
	go func() {
		defer terminal.Close()
		done <- request.Ask(terminal, terminal)
	}()
	var screen []byte
	for buffer, seen := make([]byte, 4096), 0; ; {
		n, err := user.Read(buffer)
		screen = append(screen, buffer[:n]...)
		if err != nil {
			break
		}
		if len(script) > 0 && strings.Contains(string(screen[seen:]), script[0]) {
			if _, err := user.WriteString(script[1]); err != nil {
				t.Fatal(err)
			}
			script, seen = script[2:], len(screen)
		}
	}
	if len(script) > 0 {
		t.Fatalf("never asked for %q:\n%s", script[0], screen)
	}
	return string(screen), <-done
}

func TestAskFillsWhatIsMissingAndHidesTheToken(t *testing.T) {
	t.Setenv(config.AgentImageVariable, "")
	request := &Request{ConfigPath: t.TempDir() + "/config.toml", Entry: config.NewDraft()}
	if err := request.Entry.Set("--name", "name", "given"); err != nil {
		t.Fatal(err)
	}
	screen, err := converse(t, request,
		"URL", "gitlab\r", "URL", "https://gitlab.example.com\r", "token", " glrt-SECRET \n",
		"executor", "parallels\r", "executor", "kubernetes\r", "name none", "alpine\r", "agent_image", "berth:1\r")
	if err != nil || strings.Contains(screen, "SECRET") || !strings.Contains(screen, "alpine") {
		t.Errorf("error %v, screen:\n%s", err, screen)
	}
	entry := request.Entry
	got := []string{entry.Get("url"), request.RegistrationToken, entry.Get("name"), entry.Get("executor"), entry.Get("kubernetes.image"), request.AgentImage}
	if strings.Join(got, " ") != "https://gitlab.example.com glrt-SECRET given kubernetes alpine berth:1" {
		t.Errorf("got %q", got)
	}
}

func TestAskTakesTagsForARegistrationToken(t *testing.T) {
	request := &Request{Entry: config.NewDraft()}
	_, err := converse(t, request, "URL", "http://localhost\r", "token", "GR1\r", "name", "\r", "tags", "a,b\r", "executor", "shell\r")
	if err != nil || request.Server.Tags != "a,b" || request.Entry.Get("name") == "" {
		t.Errorf("got %+v, %v", request, err)
	}
}

func TestAskFillsTheSSHTableAndHidesThePassword(t *testing.T) {
	request := &Request{Entry: config.NewDraft()}
	screen, err := converse(t, request, "URL", "http://localhost\r", "token", "glrt-a\r", "name", "\r", "executor", "ssh\r",
		"SSH host", "lab\r", "port", "\r", "user", "ci\r", "private key", "\r", "not be shown", "SECRET\r")
	entry := request.Entry
	got := strings.Join([]string{entry.Get("ssh.host"), entry.Get("ssh.port"), entry.Get("ssh.user"), entry.Get("ssh.password")}, " ")
	if err != nil || got != "lab 22 ci SECRET" || strings.Contains(screen, "SECRET") {
		t.Errorf("got %q, %v, and the screen:\n%s", got, err, screen)
	}
}

func TestAskFillsADriverAndAsksForFoldersUnlessItNamesThem(t *testing.T) {
	start := []string{"URL", "http://localhost\r", "token", "glrt-a\r", "name", "\r", "executor", "custom\r", "run_exec", "/opt/run\r"}
	expect := func(entry *config.Draft, want string, script ...string) {
		t.Helper()
		screen, err := converse(t, &Request{Entry: entry}, script...)
		got := strings.Join([]string{entry.Get("custom.run_exec"), entry.Get("builds_dir"), entry.Get("cache_dir")}, ",")
		if err != nil || got != want {
			t.Errorf("got %q, %v, and the screen:\n%s", got, err, screen)
		}
	}
	expect(config.NewDraft(), "/opt/run,/builds,/scratch", append(start, "builds folder", "\r", "cache folder", "/scratch\r")...)

	withConfigExec := config.NewDraft()
	if err := withConfigExec.Set("--custom-config-exec", "custom.config_exec", "/opt/config"); err != nil {
		t.Fatal(err)
	}
	expect(withConfigExec, "/opt/run,,", start...)
}

func TestAskStopsAtCtrlC(t *testing.T) {
	_, err := converse(t, &Request{Entry: config.NewDraft()}, "URL", "http://localhost\r", "token", "glrt\x03")
	if err == nil || !strings.Contains(err.Error(), "cancelled") {
		t.Errorf("got %v", err)
	}
}
