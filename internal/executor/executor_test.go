package executor

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

func TestAnUnconfirmedStartEndsItsJobWithoutProof(t *testing.T) {
	failure := job.Failf(gitlab.ImagePullFailure, "no such image")
	failed := UnconfirmedStart{Err: fmt.Errorf("placing: %w", failure)}
	canceled := job.Canceled()
	for cause, want := range map[error]*job.Failure{context.Canceled: failure, canceled: canceled} {
		ctx, cancel := context.WithCancelCause(t.Context())
		cancel(cause)
		outcome, ended := failed.Wait(ctx, nil)
		if failed.IsRecorded() || failed.Node() != "" || failed.Remove(ctx) != nil {
			t.Error("the executor claims to have something of the job")
		}
		if !ended || outcome.Failure != want || failed.NeverRan() {
			t.Errorf("after %v, Wait() = %+v, %t, and NeverRan is %t", cause, outcome, ended, failed.NeverRan())
		}
	}
}

func TestAWaitForRoomEndsWithWhicheverComesFirst(t *testing.T) {
	const soon, late = time.Second, time.Hour
	for _, c := range []struct {
		name                   string
		change, retry, timeout time.Duration
		want                   bool
	}{
		{"a change", soon, late, late, true},
		{"the retry", late, soon, late, true},
		{"the context", late, late, soon, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), c.timeout)
			defer cancel()
			changed := make(chan struct{})
			defer time.AfterFunc(c.change, func() { close(changed) }).Stop()
			began := time.Now()
			got := (&NoRoomError{Changed: changed, Retry: c.retry}).Wait(ctx)
			if got != c.want || time.Since(began) != soon {
				t.Errorf("%s: got %t after %s", c.name, got, time.Since(began))
			}
		})
	}
}

type fakeRetrier struct {
	Placement
	worthwhile bool
}

func (r fakeRetrier) WorthRetrying() bool            { return r.worthwhile }
func (fakeRetrier) PlaceAgain(context.Context) error { return nil }

func TestOnlyAPlacementThatIsWorthRetryingIsGivenAsARetrier(t *testing.T) {
	for placement, want := range map[Placement]bool{nil: false, fakeRetrier{}: false, fakeRetrier{worthwhile: true}: true} {
		if got := RetrierOf(placement) != nil; got != want {
			t.Errorf("%#v: got %t, want %t", placement, got, want)
		}
	}
}
