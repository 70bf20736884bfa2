package registrar

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-ci/berth/api/v1beta2"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

// world keeps the registrations as the Secret would: a reconciliation sees only what an earlier one saved.
type world struct {
	t      *testing.T
	gitlab *gitlabsim.Server
	token  string
	now    time.Time
	stored []byte
	// saves is how many more succeed. After that, the operator is as good as dead.
	saves int
	// proxy may answer in GitLab's place, and reports whether it has.
	proxy atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
}

func newWorld(t *testing.T, scope string, lifetime time.Duration) *world {
	w := &world{t: t, now: time.Now(), stored: []byte("{}"), saves: 1 << 30}
	server, err := gitlabsim.Start(gitlabsim.Options{Wrap: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(answer http.ResponseWriter, r *http.Request) {
			if proxy := w.proxy.Load(); proxy == nil || !(*proxy)(answer, r) {
				next.ServeHTTP(answer, r)
			}
		})
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	w.gitlab, w.token = server, server.AddAccessToken(gitlabsim.AccessToken{Scopes: []string{scope}, RunnerTokenLifetime: lifetime})
	return w
}

// intercept answers the calls that name a runner by its id.
func (w *world) intercept(code int, body string) {
	byID := regexp.MustCompile(`^/api/v4/runners/\d+$`)
	w.proxy.Store(new(func(answer http.ResponseWriter, r *http.Request) bool {
		if !byID.MatchString(r.URL.Path) {
			return false
		}
		http.Error(answer, body, code)
		return true
	}))
}

func tagged(tag string) v1beta2.CreateOptions {
	return v1beta2.CreateOptions{RunnerType: "project_type", ProjectID: new(int64(3)), TagList: []string{tag}}
}

// reconcile does what the operator does for one entry.
func (w *world) reconcile(options v1beta2.CreateOptions, verify bool) (registrations Registrations, left []Leftover, err error) {
	if err := json.Unmarshal(w.stored, &registrations); err != nil {
		w.t.Fatal(err)
	}
	r := &Registrar{Registrations: &registrations, Owner: "Runner a/b", URL: w.gitlab.URL(), Now: func() time.Time { return w.now }}
	r.AccessToken = func(string) (string, error) { return w.token, nil }
	r.Save = func(context.Context) (err error) {
		w.saves--
		if w.saves < 0 {
			return errors.New("killed")
		}
		w.stored, err = json.Marshal(registrations)
		return err
	}
	ctx := w.t.Context()
	if err := r.Ensure(ctx, "ci", options, verify); err != nil {
		return registrations, nil, err
	}
	left = append(r.ResolvePendingCreates(ctx), r.DeleteRetired(ctx)...)
	return registrations, left, r.Save(ctx)
}

// settle expects GitLab to end up with the one runner that the registrations have.
func (w *world) settle(options v1beta2.CreateOptions, verify bool) Registration {
	w.t.Helper()
	registrations, left, err := w.reconcile(options, verify)
	current, owned := registrations.Current["ci"], w.gitlab.UserRunners()
	if err != nil || len(left) > 0 || len(owned) != 1 || owned[0].ID != current.ID || owned[0].Token != current.Token || owned[0].Tags[0] != options.TagList[0] {
		w.t.Fatalf("the registrations have %+v, and GitLab %+v (%v, %v)", registrations, owned, left, err)
	}
	return current
}

func TestATagIsChangedInPlaceWhereTheTokenAllows(t *testing.T) {
	for scope, kept := range map[string]bool{"api": true, "create_runner": false} {
		w := newWorld(t, scope, 0)
		if before, after := w.settle(tagged("old"), false), w.settle(tagged("new"), false); (before.ID == after.ID) != kept {
			t.Errorf("with %s, runner %d became %d", scope, before.ID, after.ID)
		}
	}
}

func TestATokenIsRenewedOnceNearItsEnd(t *testing.T) {
	w := newWorld(t, "create_runner", 4*time.Hour)
	first := w.settle(tagged("a"), false)
	w.now = w.now.Add(2 * time.Hour)
	if w.settle(tagged("a"), true).Token != first.Token {
		t.Error("a token was renewed halfway through its life")
	}
	w.now = w.now.Add(90 * time.Minute)
	if renewed := w.settle(tagged("a"), false); renewed.ID != first.ID || renewed.Token == first.Token {
		t.Errorf("%+v became %+v", first, renewed)
	}
}

func TestARunnerThatWasDeletedInGitLabIsReplaced(t *testing.T) {
	w := newWorld(t, "create_runner", 0)
	first := w.settle(tagged("a"), false)
	w.gitlab.RevokeRunner(first.Token)
	if w.settle(tagged("a"), true).ID == first.ID {
		t.Error("it is still the same")
	}
}

func TestACrashAtAnyStepLeavesNothingBehind(t *testing.T) {
	moved := tagged("c")
	moved.ProjectID = new(int64(4))
	for saves := 0; ; saves++ {
		w := newWorld(t, "api", 4*time.Hour)
		w.saves = saves
		var last v1beta2.CreateOptions
		for step, options := range []v1beta2.CreateOptions{tagged("a"), tagged("b"), tagged("b"), moved} {
			last = options
			if step == 2 { // the token is due
				w.now = w.now.Add(210 * time.Minute)
			}
			if _, _, err := w.reconcile(options, false); err != nil {
				break
			}
		}
		if w.saves >= 0 {
			if saves < 10 {
				t.Errorf("only %d steps were tried", saves)
			}
			return
		}
		w.saves = 1 << 30
		w.settle(last, false)
	}
}

func TestARunnerThatCannotBeFoundIsReported(t *testing.T) {
	w := newWorld(t, "create_runner", 0)
	w.saves = 1
	if _, _, err := w.reconcile(tagged("a"), false); err == nil {
		t.Fatal("the crash went unnoticed")
	}
	w.saves = 1 << 30
	registrations, left, err := w.reconcile(tagged("a"), false)
	if err != nil || len(left) != 1 || !strings.Contains(left[0].Message, "the scope api") || !strings.HasSuffix(w.gitlab.UserRunners()[0].MaintenanceNote, registrations.PendingCreates[0].Marker) {
		t.Errorf("got %+v and %v", left, err)
	}
}

// GitLab's bodies are those of forbidden! and not_found! in its lib/api/helpers.rb.
var refusals = map[string]struct {
	code       int
	body       string
	fromGitLab bool
}{
	"GitLab's 403":     {http.StatusForbidden, `{"message":"403 Forbidden - No access granted"}`, true},
	"GitLab's 404":     {http.StatusNotFound, `{"message":"404 Runner Not Found"}`, true},
	"a firewall's 403": {http.StatusForbidden, "<html>Request blocked</html>", false},
	"an ingress's 404": {http.StatusNotFound, "default backend - 404", false},
	"a gateway's 404":  {http.StatusNotFound, `{"message":"no Route matched with those values"}`, false},
}

func TestOnlyGitLabsOwnRefusalEndsADeletion(t *testing.T) {
	for name, refusal := range refusals {
		w := newWorld(t, "api", 0)
		old := w.settle(tagged("a"), false)
		old.Token = "glrt-reset-by-somebody"
		w.intercept(refusal.code, refusal.body)
		r := &Registrar{Registrations: &Registrations{Retired: []Registration{old}}, URL: old.URL, Now: time.Now, AccessToken: func(string) (string, error) { return w.token, nil }}
		left := r.DeleteRetired(t.Context())
		if forgotten := len(r.Registrations.Retired) == 0; forgotten != refusal.fromGitLab || !forgotten && (!left[0].Transient || !strings.Contains(left[0].Message, "proxy")) {
			t.Errorf("after %s, forgotten is %t, with %+v", name, forgotten, left)
		}
	}
}

func TestOnlyGitLabsOwnRefusalEndsASearch(t *testing.T) {
	for name, refusal := range refusals {
		w := newWorld(t, "api", 0)
		w.saves = 1
		if _, _, err := w.reconcile(tagged("a"), false); err == nil {
			t.Fatal("the crash went unnoticed")
		}
		w.saves = 1 << 30
		w.intercept(refusal.code, refusal.body)
		_, _, _ = w.reconcile(tagged("a"), false) // this one creates the runner again, and the next is too late for the first to take effect
		w.now = w.now.Add(2 * createSettleTime)
		if registrations, _, err := w.reconcile(tagged("a"), false); err != nil || (len(registrations.PendingCreates) == 0) != refusal.fromGitLab {
			t.Errorf("after %s, the pending creates are %+v (%v)", name, registrations.PendingCreates, err)
		}
	}
}
