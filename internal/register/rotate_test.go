package register

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// installation is a config whose token is due in three hours and expires in four, and its GitLab.
type installation struct {
	*testing.T
	gitLab *gitlabsim.Server
	runner gitlabsim.Runner
	path   string
	text   string
	due    time.Time
	resets atomic.Int32
	// onReset may be set to handle a reset in GitLab's place.
	onReset atomic.Pointer[resetHandler]
}

type resetHandler func(w http.ResponseWriter, pass func(http.ResponseWriter))

func newInstallation(t *testing.T) *installation {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	i := &installation{T: t, path: filepath.Join(t.TempDir(), "config.toml")}
	server, err := gitlabsim.Start(gitlabsim.Options{Wrap: i.wrap})
	must(t, err)
	t.Cleanup(server.Close)
	i.gitLab, i.runner = server, server.AddExpiringRunner(4*time.Hour)
	now := time.Now().UTC().Truncate(time.Second)
	i.due = now.Add(3 * time.Hour)
	i.text = fmt.Sprintf("[[runners]]\nname = 'one'\nurl = %q\nexecutor = 'shell'\ntoken = %q\ntoken_obtained_at = %s\ntoken_expires_at = %s\n",
		server.URL(), i.runner.Token, now.Format(time.RFC3339), now.Add(4*time.Hour).Format(time.RFC3339))
	i.write(i.text)
	return i
}

func (i *installation) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/reset_authentication_token") {
			i.resets.Add(1)
			if handle := i.onReset.Swap(nil); handle != nil {
				(*handle)(w, func(w http.ResponseWriter) { next.ServeHTTP(w, r) })
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}

func (i *installation) atNextReset(handle resetHandler) { i.onReset.Store(&handle) }

// breakAtNextReset has someone save half of an edit while GitLab answers.
func (i *installation) breakAtNextReset() {
	i.atNextReset(func(w http.ResponseWriter, pass func(http.ResponseWriter)) {
		i.write(i.text + "limit =")
		pass(w)
	})
}

func (i *installation) write(text string) {
	if err := os.WriteFile(i.path, []byte(text), 0o600); err != nil {
		i.Error(err)
	}
}

// rotator returns that of a manager which has just loaded the file, and its log.
func (i *installation) rotator() (*Rotator, *strings.Builder) {
	log := &strings.Builder{}
	cfg, _, err := config.NewSource(i.path, config.Parse).Load()
	must(i.T, err)
	r := NewRotator(i.path, config.Parse, slog.New(slog.NewTextHandler(log, nil)))
	r.SetConfig(cfg)
	i.Cleanup(func() {
		if strings.Contains(log.String(), "glrt-") {
			i.Errorf("a token was logged:\n%s", log)
		}
	})
	return r, log
}

// expect checks that GitLab was asked for that many resets, that the config's token works, and that no spare file is left.
func (i *installation) expect(resets int32) config.Entry {
	i.Helper()
	file, err := config.Open(i.path)
	must(i.T, err)
	spares, _ := filepath.Glob(filepath.Join(filepath.Dir(i.path), sparePrefix+"*"))
	if works := i.gitLab.HasRunner(file.Entries[0].Token); !works || i.resets.Load() != resets || len(spares) > 0 {
		i.Errorf("the token works: %t; resets: %d, want %d; spare files: %v", works, i.resets.Load(), resets, spares)
	}
	return file.Entries[0]
}

func expectOnce(t *testing.T, log *strings.Builder, text string) {
	t.Helper()
	if count := strings.Count(log.String(), text); count != 1 {
		t.Errorf("the log has %q %d times:\n%s", text, count, log)
	}
}

func TestATokenIsRotatedOnceWhenItIsDue(t *testing.T) {
	i := newInstallation(t)
	r, log := i.rotator()
	r.rotateDue(t.Context(), i.due.Add(-time.Second))
	i.expect(0)
	r.rotateDue(t.Context(), i.due)
	r.rotateDue(t.Context(), i.due.Add(time.Second)) // the manager has not reloaded yet
	entry := i.expect(1)
	if lifetime := entry.TokenExpiresAt.Sub(entry.TokenObtainedAt); lifetime.Round(time.Minute) != 4*time.Hour || len(r.Saved()) != 1 {
		t.Errorf("the new token lasts %v, and %d reloads are due", lifetime, len(r.Saved()))
	}
	expectOnce(t, log, "Token rotated")
}

func TestManagersOfOneFileRotateItsTokenOnce(t *testing.T) {
	i := newInstallation(t)
	var managers sync.WaitGroup
	start := make(chan struct{})
	for range 8 {
		r, log := i.rotator()
		managers.Go(func() {
			<-start
			r.rotateDue(t.Context(), i.due)
			if strings.Contains(log.String(), "level=WARN") {
				t.Error(log)
			}
		})
	}
	close(start)
	managers.Wait()
	i.expect(1)
}

func TestGitLabIsNotAskedUntilTheNewTokenCanBeSavedAndUsed(t *testing.T) {
	for reason, obstruct := range map[string]func(*installation){
		"the config is read-only":          func(i *installation) { must(i.T, os.Chmod(i.path, 0o400)) },
		"the config could not be reloaded": func(i *installation) { i.write(i.text + "limit = 'many'") },
		"not valid TOML":                   func(i *installation) { i.write(i.text + "limit =") },
		"ROTATION is on": func(i *installation) {
			i.write(i.text + i.text + "feature_flags." + config.DisableRotationFlag + " = true")
		},
		"is a directory": func(i *installation) { must(i.T, os.Mkdir(sparePath(i.path, i.runner.Token), 0o700)) },
	} {
		t.Run(reason, func(t *testing.T) {
			i := newInstallation(t)
			r, log := i.rotator()
			obstruct(i)
			r.rotateDue(t.Context(), i.due)
			r.rotateDue(t.Context(), i.due.Add(maxRotationRetry))
			expectOnce(t, log, reason)

			must(t, os.Chmod(i.path, 0o600))
			must(t, os.RemoveAll(sparePath(i.path, i.runner.Token)))
			i.write(i.text)
			i.expect(0)
			r.rotateDue(t.Context(), i.due.Add(2*maxRotationRetry))
			i.expect(1)
		})
	}
}

func TestARefusedResetIsTriedAgainLater(t *testing.T) {
	i := newInstallation(t)
	r, log := i.rotator()
	i.atNextReset(func(w http.ResponseWriter, _ func(http.ResponseWriter)) { w.WriteHeader(http.StatusTooManyRequests) })
	r.rotateDue(t.Context(), i.due)
	r.rotateDue(t.Context(), i.due.Add(time.Second))
	i.expect(1)
	expectOnce(t, log, "429")
	r.rotateDue(t.Context(), i.due.Add(maxRotationRetry))
	i.expect(2)
}

func TestALostAnswerIsExplained(t *testing.T) {
	i := newInstallation(t)
	r, log := i.rotator()
	i.atNextReset(func(w http.ResponseWriter, pass func(http.ResponseWriter)) {
		pass(httptest.NewRecorder())
		w.WriteHeader(http.StatusBadGateway)
	})
	r.rotateDue(t.Context(), i.due)
	expectOnce(t, log, "if GitLab has reset the token all the same, `berth reset-token --pat`")
	r.rotateDue(t.Context(), i.due.Add(maxRotationRetry))
	expectOnce(t, log, "GitLab does not accept the token")
}

func TestAManagerThatStopsStillSavesGitLabsAnswer(t *testing.T) {
	i := newInstallation(t)
	r, _ := i.rotator()
	ctx, stop := context.WithCancel(t.Context())
	i.atNextReset(func(w http.ResponseWriter, pass func(http.ResponseWriter)) {
		stop()
		pass(w)
	})
	r.rotateDue(ctx, i.due)
	i.expect(1)
}

func TestAFailedSaveLosesNothing(t *testing.T) {
	for name, finish := range map[string]func(*installation, *Rotator){
		"the manager tries again": func(i *installation, r *Rotator) { r.rotateDue(i.Context(), i.due) },
		"even without the spare file": func(i *installation, r *Rotator) {
			must(i.T, os.Remove(sparePath(i.path, i.runner.Token)))
			r.rotateDue(i.Context(), i.due)
		},
		"the next manager starts": func(i *installation, _ *Rotator) { must(i.T, RecoverTokens(i.path)) },
		"another manager takes over": func(i *installation, _ *Rotator) {
			other, _ := i.rotator()
			other.rotateDue(i.Context(), i.due)
		},
	} {
		t.Run(name, func(t *testing.T) {
			i := newInstallation(t)
			r, log := i.rotator()
			i.breakAtNextReset()
			r.rotateDue(t.Context(), i.due)
			r.rotateDue(t.Context(), i.due)
			spare := sparePath(i.path, i.runner.Token)
			expectOnce(t, log, "It is kept in "+spare)
			if info, err := os.Stat(spare); err != nil || info.Mode().Perm() != 0o600 || len(r.Saved()) > 0 || RecoverTokens(i.path) == nil {
				t.Fatalf("the token must be private, unused, and known to be unsaved: %v, %v", info, err)
			}
			i.write(i.text + "limit = 7")
			finish(i, r)
			if entry := i.expect(1); entry.Limit != 7 {
				t.Error("the edit was lost")
			}
		})
	}
}

// The name and the text are a stored format.
func TestSpareFilesAtAStart(t *testing.T) {
	const name = ".runner_token_9b6f367705afccd52052"
	spare := fmt.Sprintf("%-1024s", `{"token":"glrt-new","token_obtained_at":"2030-01-01T00:00:00.5Z","token_expires_at":"2030-02-01T00:00:00Z"}`)
	for about, c := range map[string]struct {
		token, spare, want string
		stays              bool
	}{
		"its token is saved":          {"glrt-old", spare, "token = \"glrt-new\"\ntoken_obtained_at = 2030-01-01T00:00:00Z\ntoken_expires_at = 2030-02-01T00:00:00Z\n", false},
		"the config has that already": {"glrt-new", spare, "token = 'glrt-new'\n", false},
		"the config has a third":      {"glrt-other", spare, "token = 'glrt-other'\n", true},
		"GitLab has not answered yet": {"glrt-old", "    ", "token = 'glrt-old'\n", true},
	} {
		t.Run(about, func(t *testing.T) {
			t.Chdir(t.TempDir())
			must(t, os.WriteFile("config.toml", []byte("[[runners]]\ntoken = '"+c.token+"'\n"), 0o600))
			must(t, os.WriteFile(name, []byte(c.spare), 0o600))
			must(t, RecoverTokens("config.toml"))
			_, err := os.Stat(name)
			if got, _ := os.ReadFile("config.toml"); string(got) != "[[runners]]\n"+c.want || (err == nil) != c.stays {
				t.Errorf("the spare file: %v; the config:\n%s", err, got)
			}
		})
	}
}
