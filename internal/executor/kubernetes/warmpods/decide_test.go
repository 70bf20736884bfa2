package warmpods

import (
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/executor/kubernetes/podcache"
)

func TestSharesAddUpAndDifferByAtMostOne(t *testing.T) {
	managers := []string{"c", "a", "d", "b"}
	for wanted := range 10 {
		total := 0
		for _, manager := range managers {
			share := shareOf(wanted, manager, managers)
			if even := wanted / len(managers); share != even && share != even+1 {
				t.Errorf("%s keeps %d of %d", manager, share, wanted)
			}
			total += share
		}
		if total != wanted {
			t.Errorf("the shares of %d add up to %d", wanted, total)
		}
	}
	if share := shareOf(5, "unannounced", nil); share != 0 {
		t.Errorf("a manager that the others do not know of keeps %d", share)
	}
}

func TestAPodThatHasJustBecomeReadyIsTriedLast(t *testing.T) {
	now := time.Now()
	quietFor := func(d time.Duration) *podcache.Pod {
		return &podcache.Pod{Warm: &podcache.WarmState{ChangedAt: now.Add(-d)}}
	}
	newest, recent := quietFor(0), quietFor(time.Second)
	firsts := map[*podcache.Pod]bool{}
	pods := []*podcache.Pod{newest, recent, quietFor(time.Minute), quietFor(time.Hour)}
	for range 100 {
		sortForClaim(pods, now)
		if pods[2] != recent || pods[3] != newest {
			t.Fatal("a pod that has just changed is tried before one that has not")
		}
		firsts[pods[0]] = true
	}
	if len(firsts) != 2 {
		t.Error("all managers would try the same pod first")
	}
}
