package manager

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ci/berth/test/rig"
)

// dueToken has the times of a token that is past three quarters of its lifetime.
func dueToken() rig.Config {
	return rig.Config{Runner: fmt.Sprintf("token_obtained_at = %s\ntoken_expires_at = %s",
		time.Now().Add(-4*time.Hour).Format(time.RFC3339), time.Now().Add(time.Hour).Format(time.RFC3339))}
}

func (c call) resetsToken() bool { return strings.HasSuffix(c.URL.Path, "/reset_authentication_token") }

func readText(t *testing.T, file string) string {
	text, err := os.ReadFile(file)
	must(t, err)
	return string(text)
}

func TestJobsRunThroughARotationAndStayAdoptable(t *testing.T) {
	b := newBench(t)
	b.Runner = b.GitLab.AddExpiringRunner(time.Hour)
	m := b.Start(rig.Config{})
	m.WaitLog("is not rotated, since the entry has no token_expires_at")
	before := running(b.Rig)

	var resets atomic.Int32
	old := b.Runner.Token
	b.intercept(func(_ http.ResponseWriter, c call, pass func()) {
		if c.resetsToken() {
			resets.Add(1)
		}
		token := c.Header.Get("RUNNER-TOKEN")
		if saved, _ := os.ReadFile(m.ConfigFile); token != old && !strings.Contains(string(saved), token) {
			t.Error("a token was used before it was saved")
		}
		pass()
	})
	second := b.Launch("", "--config", m.ConfigFile) // the later flag wins
	second.WaitLog("Taking jobs")
	m.Rewrite(b.TOML(dueToken()))
	rig.Eventually(t, "a rotation", func() bool { return strings.Contains(m.Log()+second.Log(), "Token rotated") })
	second.Stop(syscall.SIGTERM)

	b.Runner = b.GitLab.UserRunners()[0].Runner
	b.intercept(nil)
	after := running(b.Rig)
	m.Kill()
	awaitTwice(t, b.Launch(readText(t, m.ConfigFile)), "Job adopted")
	before.finish()
	after.finish()
	b.awaitNoState()
	if resets.Load() != 1 || strings.Contains(m.Log()+second.Log(), "glrt-") {
		t.Errorf("%d resets, and these logs:\n%s\n%s", resets.Load(), m.Log(), second.Log())
	}
}

func TestAManagerThatIsToldToStopFinishesItsRotation(t *testing.T) {
	b := newBench(t)
	await, release := b.stallOnce(call.resetsToken)
	m := b.Start(dueToken())
	await()
	m.Signal(syscall.SIGTERM)
	rig.Eventually(t, "the manager to stop", func() bool {
		b.GitLab.EndLongPolls()
		return strings.Contains(m.Log(), "Stopped")
	})
	release()
	m.Wait()
	if output, err := b.Command("verify", "--config", m.ConfigFile).CombinedOutput(); err != nil || b.GitLab.HasRunner(b.Runner.Token) {
		t.Errorf("the config must have a new token that works: %v\n%s", err, output)
	}
}

func TestAResetOnAFullDiskLosesNothing(t *testing.T) {
	b := newBench(t)
	file := filepath.Join(t.TempDir(), "config.toml")
	text := b.TOML(rig.Config{Tail: strings.Repeat("# a comment\n", 1000)})
	must(t, os.WriteFile(file, []byte(text), 0o600))
	// resetWithin limits the size of each file that the command writes, in blocks of 512 bytes.
	resetWithin := func(blocks, want string) {
		cmd := exec.Command("sh", "-c", `ulimit -f "$1" && exec "$0" reset-token --all-runners --config "$2"`, rig.Program, blocks, file)
		cmd.Env = b.Command().Env
		output, err := cmd.CombinedOutput()
		if err == nil || !strings.Contains(string(output), want) || strings.Contains(string(output), "glrt-") || readText(t, file) != text {
			t.Fatalf("want a failure with %q, and the config as it was: %v\n%s", want, err, output)
		}
	}
	resetWithin("0", "the old one stays")
	if !b.GitLab.HasRunner(b.Runner.Token) {
		t.Fatal("the token was reset")
	}
	resetWithin("8", "It is kept in")
	b.Launch("", "--config", file).WaitLog("Taking jobs")
}
