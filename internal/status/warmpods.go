package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// WarmPods is how a cell's warm pods stand.
type WarmPods struct {
	// Ready and Wanted count the pods of all managers.
	Ready  int `json:"ready"`
	Wanted int `json:"wanted"`
	// Hits counts the jobs that have taken one since the cell started, and Misses the others by reason.
	Hits   int            `json:"hits"`
	Misses map[string]int `json:"misses"`
	// Trouble is why pods cannot be kept, or empty.
	Trouble string `json:"trouble,omitempty"`
}

// plus returns the figures of two managers together. Either may be nil.
func (w *WarmPods) plus(other *WarmPods) *WarmPods {
	if w == nil || other == nil {
		return cmp.Or(w, other)
	}
	both := &WarmPods{
		Ready:   max(w.Ready, other.Ready),
		Wanted:  max(w.Wanted, other.Wanted),
		Hits:    w.Hits + other.Hits,
		Misses:  map[string]int{},
		Trouble: cmp.Or(w.Trouble, other.Trouble),
	}
	maps.Copy(both.Misses, w.Misses)
	for reason, count := range other.Misses {
		both.Misses[reason] += count
	}
	return both
}

// String returns a line such as "warm pods: 2 of 2 ready; 7 of 10 jobs took one; misses: services 2, none_ready 1". It is empty for nil.
func (w *WarmPods) String() string {
	if w == nil {
		return ""
	}
	commonestFirst := func(a, b string) int { return cmp.Or(cmp.Compare(w.Misses[b], w.Misses[a]), cmp.Compare(a, b)) }
	jobs := w.Hits
	var misses []string
	for _, reason := range slices.SortedFunc(maps.Keys(w.Misses), commonestFirst) {
		jobs += w.Misses[reason]
		misses = append(misses, fmt.Sprintf("%s %d", reason, w.Misses[reason]))
	}
	parts := []string{fmt.Sprintf("warm pods: %d of %d ready", w.Ready, w.Wanted)}
	if jobs > 0 {
		parts = append(parts, fmt.Sprintf("%d of %d jobs took one", w.Hits, jobs))
	}
	if len(misses) > 0 {
		parts = append(parts, "misses: "+strings.Join(misses, ", "))
	}
	if w.Trouble != "" {
		parts = append(parts, w.Trouble)
	}
	return strings.Join(parts, "; ")
}
