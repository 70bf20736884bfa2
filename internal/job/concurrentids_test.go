package job

import (
	"math"
	"testing"
)

func TestAJobGetsTheLowestIDsThatAreFreeInBothSets(t *testing.T) {
	own := NewConcurrentIDSet(ConcurrentIDs{ProjectID: 1, Number: 0, InProject: 0}, ConcurrentIDs{ProjectID: 1, Number: 9, InProject: 2})
	others := NewConcurrentIDSet(ConcurrentIDs{ProjectID: 2, Number: 1, InProject: 1}, ConcurrentIDs{ProjectID: 1, Number: 3, InProject: 1})
	for _, want := range []ConcurrentIDs{{ProjectID: 1, Number: 2, InProject: 3}, {ProjectID: 2, Number: 2, InProject: 0}} {
		if got := own.LowestFree(want.ProjectID, others); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestIDsThatTwoJobsShareAreFreeOnceBothHaveEnded(t *testing.T) {
	shared := ConcurrentIDs{ProjectID: 1, Number: 4, InProject: 2}
	set := NewConcurrentIDSet(shared, shared)
	set.Remove(shared)
	if !set.Has(shared) || set.Len() != 1 {
		t.Errorf("with one job left, Has is %t and Len is %d", set.Has(shared), set.Len())
	}
	set.Remove(shared)
	if set.Has(shared) || set.Len() != 0 || len(set.numbers) != 0 || len(set.inProject) != 0 {
		t.Errorf("with no job left, the set has %v and %v", set.numbers, set.inProject)
	}
}

func TestDamagedIDsTakeNoNumberAndNoMemory(t *testing.T) {
	set := NewConcurrentIDSet(ConcurrentIDs{ProjectID: 1, Number: -1, InProject: math.MaxInt})
	if got, want := set.LowestFree(1, NewConcurrentIDSet()), (ConcurrentIDs{ProjectID: 1}); got != want || len(set.inProject) != 0 {
		t.Errorf("got %+v, want %+v, from a set with %d projects", got, want, len(set.inProject))
	}
}
