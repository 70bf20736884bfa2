package kubeapi_test

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubetest"
)

// podWatch records what a ListWatcher of pods reports.
type podWatch struct {
	mu      sync.Mutex
	reports []string
	health  error
}

func watchPods(t *testing.T, api *kubefake.Connection) *podWatch {
	t.Helper()
	w := &podWatch{}
	report := func(format string, args ...any) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.reports = append(w.reports, fmt.Sprintf(format, args...))
	}
	watcher := &kubeapi.ListWatcher{
		Client:    kubetest.Dial(t, api),
		ListCall:  kubeapi.ListPods,
		WatchCall: kubeapi.WatchPods,
		NewList:   func() runtime.Object { return &corev1.PodList{} },
		OnList:    func(objects []runtime.Object) { report("list of %d", len(objects)) },
		OnEvent: func(object runtime.Object, deleted bool) {
			report("%s, deleted %t", object.(*corev1.Pod).Name, deleted)
		},
		OnHealth: func(err error) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.health = err
		},
	}
	go watcher.Run(t.Context())
	kubetest.Advance(time.Second)
	return w
}

func (w *podWatch) want(t *testing.T, healthy bool, reports ...string) {
	t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	kubetest.WantEqual(t, "the reports", w.reports, reports)
	kubetest.WantEqual(t, "healthy", w.health == nil, healthy)
	w.reports = nil
}

func TestAWatchSaysThatItIsBehindAndThenGivesWhatItMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := kubetest.NewServer(t, kubetest.Pod("old"))
		api := server.Connect()
		w := watchPods(t, api)
		w.want(t, true, "list of 1")

		api.Disconnect()
		kubetest.Must(t, server.Create(kubetest.Pod("new")))
		kubetest.Must(t, server.Delete("pods", kubetest.Namespace, "old", 0))
		kubetest.Advance(time.Second)
		w.want(t, false)

		api.Reconnect()
		kubetest.Advance(time.Minute)
		w.want(t, true, "new, deleted false", "old, deleted false", "old, deleted true") // a pod gets its deletion timestamp first
	})
}

func TestAWatchThatCannotResumeListsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := kubefake.NewServer()
		api := server.Connect()
		w := watchPods(t, api)
		api.Disconnect()
		kubetest.Must(t, server.Create(kubetest.Pod("new")))
		server.Compact()
		kubetest.Advance(time.Second)
		api.Reconnect()
		kubetest.Advance(time.Minute)
		w.want(t, true, "list of 0", "list of 1")
	})
}
