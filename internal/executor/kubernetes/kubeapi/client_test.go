package kubeapi_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubetest"
)

func createPod(name string) kubeapi.Request {
	return kubeapi.Request{Call: kubeapi.CreatePod, Body: kubetest.Pod(name)}
}

func TestAFailedRequestIsSentOnceAndNamedInItsError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := kubefake.NewServer().Connect()
		api.Inject(kubefake.Fault{Request: "get pods", Err: apierrors.NewTooManyRequests("busy", 1)})
		client := kubetest.Dial(t, api)
		err := client.Do(t.Context(), kubeapi.Request{Call: kubeapi.GetPod, Name: "job"})
		kubetest.WantError(t, client.WithLocation(err), "cluster http://cluster.invalid, namespace ci: get pods/job: busy")
		kubetest.WantEqual(t, "the requests", kubetest.Requests(api), []string{"get pods"})
	})
}

func TestARetryAfterHoldsBackOtherNamespacesForAtMostAMinute(t *testing.T) {
	for seconds, want := range map[int]time.Duration{7: 7 * time.Second, 3600: time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			api := kubefake.NewServer().Connect()
			api.Inject(kubefake.Fault{Request: "create pods", Err: apierrors.NewTooManyRequests("busy", seconds)})
			client := kubetest.Dial(t, api)
			began := time.Now()
			kubetest.WantError(t, client.Do(t.Context(), createPod("job")), "busy")
			kubetest.Must(t, client.InNamespace("other").Do(t.Context(), kubeapi.Request{Call: kubeapi.ListPods}))
			kubetest.WantEqual(t, "the wait", time.Since(began), want)
		})
	}
}

func TestOnlyLeasesSkipTheQueueOfTheRateLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := kubetest.Dial(t, kubefake.NewServer().Connect())
		client.SetRate(1, 1)
		began := time.Now()
		kubetest.Must(t, client.Do(t.Context(), createPod("first")))
		kubetest.Must(t, client.Do(t.Context(), kubeapi.Request{Call: kubeapi.CreateLease, Body: kubetest.Lease("manager")}))
		kubetest.WantEqual(t, "the Lease's wait", time.Since(began), 0)
		kubetest.Must(t, client.Do(t.Context(), createPod("second")))
		kubetest.WantEqual(t, "the next pod's wait", time.Since(began), 2*time.Second)
	})
}

func TestDeleteObjectSparesAnotherObjectOfTheSameName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := kubetest.NewServer(t, kubetest.Pod("job"))
		client := kubetest.Dial(t, server.Connect())
		uid := kubefake.List[*corev1.Pod](server)[0].UID
		kubetest.Must(t, client.DeleteObject(t.Context(), kubeapi.DeletePod, "job", "an earlier pod", 0))
		kubetest.WantEqual(t, "the pods", len(kubefake.List[*corev1.Pod](server)), 1)
		for range 2 {
			kubetest.Must(t, client.DeleteObject(t.Context(), kubeapi.DeletePod, "job", uid, 0))
			kubetest.WantEqual(t, "the pods", len(kubefake.List[*corev1.Pod](server)), 0)
		}
	})
}

func TestAnAnnotationPatchSetsAndRemovesUnderItsPrecondition(t *testing.T) {
	patch := kubeapi.AnnotationPatch("7", map[string]*string{"gone": nil, "set": new("value")})
	kubetest.WantEqual(t, "the patch", string(patch), `{"metadata":{"resourceVersion":"7","annotations":{"gone":null,"set":"value"}}}`)
}

func TestTailLogDropsALineThatWasCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := kubetest.NewServer(t, kubetest.Pod("job"))
		server.SetLog(kubetest.Namespace, "job", "build", "whole\nhalf of a sec")
		lines, err := kubetest.Dial(t, server.Connect()).TailLog(t.Context(), "job", "build", 20, false)
		kubetest.Must(t, err)
		kubetest.WantEqual(t, "the lines", string(lines), "whole\n")
	})
}

func TestErrorsAreSortedByWhetherAnotherTryMayWork(t *testing.T) {
	pods := corev1.Resource("pods")
	for _, test := range []struct {
		err                      error
		transient, server, later bool
	}{
		{errors.New("connection reset"), true, true, true},
		{apierrors.NewServiceUnavailable("restarting"), true, true, true},
		{apierrors.NewTooManyRequests("busy", 1), true, true, true},
		{apierrors.NewUnauthorized("the token has expired"), true, false, false},
		{apierrors.NewConflict(pods, "job", errors.New("modified")), false, false, true},
		{apierrors.NewForbidden(pods, "job", errors.New("exceeded quota: jobs")), false, false, true},
		{apierrors.NewForbidden(pods, "job", errors.New("violates PodSecurity")), false, false, false},
	} {
		got := []bool{kubeapi.IsTransient(test.err), kubeapi.IsServerError(test.err), kubeapi.MayBeAcceptedLater(test.err)}
		kubetest.WantEqual(t, test.err.Error(), got, []bool{test.transient, test.server, test.later})
	}
}
