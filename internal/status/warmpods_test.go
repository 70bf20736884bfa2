package status

import "testing"

func TestManagersShareTheirWarmPodsAndAddUpTheirJobs(t *testing.T) {
	var none *WarmPods
	first := &WarmPods{Ready: 1, Wanted: 2, Hits: 3, Misses: map[string]int{"none_ready": 1, "services": 1}}
	second := &WarmPods{Ready: 2, Wanted: 2, Hits: 4, Misses: map[string]int{"services": 1}, Trouble: "a warm pod has failed"}
	const want = "warm pods: 2 of 2 ready; 7 of 10 jobs took one; misses: services 2, none_ready 1; a warm pod has failed"
	if got := none.plus(first).plus(second).plus(none).String(); got != want {
		t.Errorf("got %q", got)
	}
	if first.Misses["services"] != 1 {
		t.Error("a manager's own report has changed")
	}
}
