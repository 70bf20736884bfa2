package pause

import (
	"fmt"
	"os"
	"testing"
)

func TestAFileSourceFollowsItsFileAndOutlastsDamage(t *testing.T) {
	source := &FileSource{File: newFile(t), Active: &Active{}}
	target := Target{Runner: "linux"}
	expectPaused := func(want bool) {
		t.Helper()
		if _, isPaused := source.Active.Find(target); isPaused != want {
			t.Fatalf("paused: %t, want %t", isPaused, want)
		}
	}
	must(t, source.Reload())
	must(t, source.File.Put(t.Context(), Pause{Target: target}))
	must(t, source.Reload())
	expectPaused(true)

	must(t, os.WriteFile(source.File.String(), []byte("{"), 0o600))
	for range 2 {
		if source.Reload() == nil {
			t.Fatal("a damaged file is no error")
		}
	}
	expectPaused(true)

	must(t, os.Remove(source.File.String()))
	must(t, source.Reload())
	expectPaused(false)
}

func TestAFileThatHasNotChangedIsNotDecodedAgain(t *testing.T) {
	const cells = 1000
	var pauses List
	for i := range cells {
		pauses = append(pauses, Pause{Target: Target{Runner: "linux", Cell: fmt.Sprint("cell-", i)}})
	}
	source := &FileSource{File: newFile(t), Active: &Active{}}
	must(t, source.File.save(pauses))

	if allocations := testing.AllocsPerRun(5, func() { must(t, source.Reload()) }); allocations > cells/2 {
		t.Errorf("a reload makes %.0f allocations", allocations)
	}
}
