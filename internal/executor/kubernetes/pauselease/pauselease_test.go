package pauselease

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubetest"
	"github.com/berth-ci/berth/internal/pause"
)

var (
	linux   = pause.Pause{Target: pause.Target{Runner: "linux"}, By: "admin", Reason: "an upgrade"}
	unknown = pause.Pause{Target: pause.Target{Runner: "linux", Cell: "mistyped"}}
)

// fixture is an administrator's store, and the watcher of a manager that has the runner linux and no cell.
type fixture struct {
	t       *testing.T
	server  *kubefake.Server
	admin   Store
	api     *kubefake.Connection
	watcher *Watcher
	active  pause.Active
	log     strings.Builder
}

func withFixture(t *testing.T, test func(*testing.T, *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, server: kubefake.NewServer()}
		f.admin = Store{kubetest.Dial(t, f.server.Connect())}
		f.api = f.server.Connect()
		f.watcher = NewWatcher(Store{kubetest.Dial(t, f.api)}, &f.active, slog.New(slog.NewTextHandler(&f.log, nil)))
		test(t, f)
	})
}

func (f *fixture) start() {
	f.t.Helper()
	kubetest.Must(f.t, f.watcher.Load(f.t.Context()))
	go f.watcher.Run(f.t.Context())
	go f.watcher.Confirm(f.t.Context(), "pod", func(target pause.Target) bool { return target == linux.Target })
	kubetest.Advance(time.Second)
}

func (f *fixture) put(p pause.Pause) {
	f.t.Helper()
	kubetest.Must(f.t, f.admin.Put(f.t.Context(), p))
	synctest.Wait()
}

func (f *fixture) wantActive(want ...pause.Pause) {
	f.t.Helper()
	got, _ := f.active.OfRunner("linux")
	kubetest.WantEqual(f.t, "the pauses", got, want)
}

func (f *fixture) unconfirmed(targets ...pause.Target) []pause.Target {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), time.Minute)
	defer cancel()
	unconfirmed, err := f.admin.AwaitConfirmation(ctx, targets)
	kubetest.Must(f.t, err)
	return unconfirmed
}

func TestAManagerFollowsPausesWithoutPolling(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.start()
		f.api.TakeRequests()
		kubetest.Advance(4 * time.Minute)
		f.put(linux)
		f.wantActive(linux)
		reworded := linux
		reworded.Reason = "a longer upgrade"
		f.put(reworded)
		f.wantActive(reworded)
		kubetest.Must(t, f.admin.Delete(t.Context(), linux.Target))
		synctest.Wait()
		f.wantActive()
		kubetest.WantEqual(t, "the requests", kubetest.Requests(f.api), []string{"patch leases", "patch leases"})
	})
}

func TestOnlyAManagerThatHasTheTargetConfirms(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.put(linux)
		f.put(unknown)
		kubetest.WantEqual(t, "before a manager runs", f.unconfirmed(linux.Target), []pause.Target{linux.Target})
		f.start()
		kubetest.WantEqual(t, "with one", f.unconfirmed(linux.Target, unknown.Target), []pause.Target{unknown.Target})
		f.api.Disconnect()
		f.put(linux)
		kubetest.WantEqual(t, "a new pause after it has gone", f.unconfirmed(linux.Target), []pause.Target{linux.Target})
	})
}

func TestAPauseStaysWhileTheAPIServerIsAway(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.put(linux)
		f.start()
		f.api.Disconnect()
		kubetest.Must(t, f.admin.Delete(t.Context(), linux.Target))
		f.server.Compact()
		kubetest.Advance(time.Minute)
		f.wantActive(linux)
		f.api.Reconnect()
		kubetest.Advance(time.Minute)
		f.wantActive()
		kubetest.WantEqual(t, "the warnings", strings.Count(f.log.String(), "Pauses cannot be read"), 1)
	})
}

func TestAStartWaitsOutBriefTroubleOfTheAPIServer(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.put(linux)
		f.api.Inject(kubefake.Fault{Request: "list leases", Err: apierrors.NewInternalError(errors.New("etcd is away"))})
		time.AfterFunc(loadTimeout/4, f.api.ClearFaults)
		kubetest.Must(t, f.watcher.Load(t.Context()))
		f.wantActive(linux)
	})
}

func TestAStartGoesOnThroughLongerTroubleAndCatchesUpLater(t *testing.T) {
	for answer, wantWait := range map[error]time.Duration{
		apierrors.NewInternalError(errors.New("etcd is away")):  loadTimeout,
		apierrors.NewUnauthorized("the token is not known yet"): 0,
	} {
		withFixture(t, func(t *testing.T, f *fixture) {
			f.put(linux)
			f.api.Inject(kubefake.Fault{Request: "list leases", Err: answer})
			began := time.Now()
			kubetest.Must(t, f.watcher.Load(t.Context()))
			kubetest.WantEqual(t, "the wait after "+answer.Error(), time.Since(began), wantWait)
			f.wantActive()
			go f.watcher.Run(t.Context())
			f.api.ClearFaults()
			kubetest.Advance(time.Minute)
			f.wantActive(linux)
		})
	}
}

func TestAStartGoesOnWithoutARouteAndCatchesUpLater(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.put(linux)
		f.api.Disconnect()
		f.start()
		kubetest.WantEqual(t, "the warnings", strings.Count(f.log.String(), "Starting without knowing of any pause"), 1)
		f.api.Reconnect()
		kubetest.Advance(time.Minute)
		f.wantActive(linux)
	})
}

func TestMissingRightsAreNamed(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		kubetest.Deny(f.api, "leases")
		began := time.Now()
		kubetest.WantError(t, f.watcher.Load(t.Context()), "may not list leases, watch leases")
		kubetest.WantEqual(t, "the wait", time.Since(began), 0)
	})
}

func TestADamagedLeaseDoesNotHideTheOthers(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		for name, text := range map[string]string{"cut": `{"runner":`, "copied": `{"runner": "linux", "cell": "a"}`} {
			lease := &coordinationv1.Lease{}
			lease.Namespace = kubetest.Namespace
			lease.Name = name
			lease.Labels = map[string]string{key: "true"}
			lease.Annotations = map[string]string{key: text}
			kubetest.Must(t, f.server.Create(lease))
		}
		f.put(linux)
		f.start()
		f.wantActive(linux)
		kubetest.WantEqual(t, "the Leases that the log names", strings.Count(f.log.String(), "should be deleted"), 2)
	})
}
