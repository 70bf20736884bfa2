package capacity

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// namespace has no lag: every account sees every write at once.
type namespace struct {
	t *testing.T
	View
	hard, used, writes int
}

func newNamespace(t *testing.T, hard, used int) *namespace {
	n := &namespace{t: t, hard: hard}
	n.setUsed(used)
	return n
}

func (n *namespace) setUsed(used int) {
	n.used = used
	n.Quotas = quotaOf(n.hard, used)
	n.Pods = Load{units(used)}
	n.Version++
}

func (n *namespace) publish(a *Allocator, claim *Claim) {
	if claim != nil {
		n.writes++
		n.Shares = n.Shares.With(ShareChanges{a.name: &claim.Share})
		a.MarkPublished(claim)
	}
}

func (n *namespace) reserve(a *Allocator, size int, want Reason) *Allocation {
	n.t.Helper()
	allocation, claim, short := a.Reserve(n.View, units(size))
	n.publish(a, claim)
	if short == nil && want != "" || short != nil && short.Reason != want {
		n.t.Fatalf("%s got %+v, want %q", a.name, short, want)
	}
	return allocation
}

func TestPlentyOfRoomCostsOneWriteInAll(t *testing.T) {
	n := newNamespace(t, 1000, 0)
	a := NewAllocator("a", 2)
	for size := range 50 {
		allocation := n.reserve(a, 2, "")
		if !a.Resize(n.View, allocation, units(1+size%3)) {
			claim, _ := a.Admit(n.View, allocation)
			n.publish(a, claim)
		}
		n.setUsed(n.used + 3)
		a.MarkCreated(allocation, n.Version)
		n.publish(a, a.Reconcile(n.View))
	}
	if n.writes != 1 || a.Scarce(n.View) {
		t.Errorf("%d writes", n.writes)
	}
}

func TestAnIdleEntryGivesUpItsStandingClaimBeforeRoomRunsOut(t *testing.T) {
	n := newNamespace(t, 30, 0)
	idle := NewAllocator("idle", 1)
	busy := NewAllocator("busy", 1)
	idle.Release(n.reserve(idle, 1, ""))
	for n.used < 30 {
		allocation := n.reserve(busy, 1, "")
		n.setUsed(n.used + 1)
		busy.MarkCreated(allocation, n.Version)
		n.publish(idle, idle.Reconcile(n.View))
	}
	n.reserve(busy, 1, Full)
}

func TestAPodCountsOnceFromItsCreationUntilItIsSeen(t *testing.T) {
	n := newNamespace(t, 3, 1)
	a := NewAllocator("a", 4)
	a.MarkCreated(n.reserve(a, 1, ""), n.Version+1)
	for _, step := range []func(){func() {}, func() { n.Quotas = quotaOf(3, 2) }, func() { n.setUsed(2) }, func() { n.Quotas = quotaOf(3, 1) }} {
		step()
		last := n.reserve(a, 1, "")
		n.reserve(a, 1, Reserved)
		a.Release(last)
	}
}

func TestNewJobsDoNotOvertakeOneThatWaits(t *testing.T) {
	n := newNamespace(t, 5, 3)
	a := NewAllocator("a", 1)
	b := NewAllocator("b", 1)
	large := n.reserve(a, 1, "")
	if a.Resize(n.View, large, units(4)) {
		t.Fatal("the job fits a smaller reservation")
	}
	n.publish(a, a.Reconcile(n.View))
	for _, used := range []int{3, 2} {
		n.setUsed(used)
		n.reserve(a, 1, JobWaiting)
		n.reserve(b, 1, JobWaiting)
		if _, short := a.Admit(n.View, large); short == nil || !strings.Contains(short.Error(), "needs 4 of requests.cpu, and quota ci (5) is short by") {
			t.Fatalf("with %d used: %v", used, short)
		}
	}
	n.setUsed(1)
	claim, short := a.Admit(n.View, large)
	n.publish(a, claim)
	if short != nil {
		t.Fatal(short)
	}
	n.reserve(b, 1, Reserved)
	n.reserve(b, 6, TooLarge)
}

func TestAQuotaWithNoStatusHasNoRoom(t *testing.T) {
	v := View{Quotas: Quotas{NewQuota(&corev1.ResourceQuota{Spec: corev1.ResourceQuotaSpec{Hard: units(5).Amounts}})}}
	if _, _, short := NewAllocator("a", 1).Reserve(v, units(1)); short == nil {
		t.Error("admission would refuse the pod")
	}
}

func TestFitAllowsForTheLargerReservation(t *testing.T) {
	v := View{Quotas: quotaOf(100, 20)}
	for _, c := range []struct{ reserved, want int }{{8, 10}, {32, 7}, {80, 1}, {81, 0}} {
		if got, _ := v.Fit(units(c.reserved), units(8)); got != c.want {
			t.Errorf("with a reservation of %d, %d fit; want %d", c.reserved, got, c.want)
		}
	}
	if v.Quotas.Stranded(units(32), units(8)) != "" || v.Quotas.Stranded(units(40), units(8)) != "32 of the 100 of requests.cpu in quota ci" {
		t.Error("a quarter of the quota is not where the warning starts")
	}
}

func TestARefusalTellsWhatWasAskedFor(t *testing.T) {
	requested, tooLarge := ParseQuotaError(`pods "a" is forbidden: exceeded quota: ci, requested: memory=9Gi,pods=1, used: memory=0,pods=3, limited: memory=8Gi,pods=3`)
	if !requested[corev1.ResourceRequestsMemory].Equal(resource.MustParse("9Gi")) || tooLarge == nil ||
		tooLarge.Error() != "the pod needs 9Gi of memory, and quota ci allows 8Gi in all" {
		t.Errorf("got %v and %v", requested, tooLarge)
	}
}

// This text is what managers of later releases meet in a rollout. It must never be edited.
func TestAShareOfTheFirstReleaseIsRead(t *testing.T) {
	var share Share
	err := json.Unmarshal([]byte(`{"most":[{"priorityClass":"ci","terminating":true,"bestEffort":true,"crossNamespaceAffinity":true,`+
		`"amounts":{"requests.cpu":"2"}}],"held":[{"amounts":{"requests.cpu":"1"}}],"waiting":[{"amounts":{"requests.cpu":"3"}}],"idle":4}`), &share)
	most := Size{ScopeTraits{"ci", true, true, true}, units(2).Amounts}
	if err != nil || share.EmptyPolls != 4 || !share.sameClaims(Share{Max: Load{most}, Held: Load{units(1)}, Waiting: Load{units(3)}}) {
		t.Errorf("got %+v, %v", share, err)
	}
}
