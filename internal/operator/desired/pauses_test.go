package desired

import (
	"bytes"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/pause"
)

func TestASpecsPauseKeepsItsStartUntilItEnds(t *testing.T) {
	nine := time.Date(2030, time.January, 1, 9, 0, 0, 0, time.UTC)
	ten := nine.Add(time.Hour)
	first, err := runner(t, "paused: true").PausesFile(nil, nine)
	if err != nil {
		t.Fatal(err)
	}
	second, err := ownerOf(t, `{kind: MultiRunner, metadata: {name: all}, spec: {entries: [
{name: ci, paused: true, paused_cells: [a], pause_reason: an upgrade}, {name: other, pause_reason: left over}]}}`).PausesFile(first, ten)
	if err != nil {
		t.Fatal(err)
	}
	got, err := pause.Decode(second)
	want := pause.List{
		{Target: pause.Target{Runner: "ci", Cell: "a"}, By: "MultiRunner team/all", Reason: "an upgrade", Since: ten},
		{Target: pause.Target{Runner: "ci"}, By: "MultiRunner team/all", Reason: "an upgrade", Since: nine},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
	if last, err := runner(t, "paused: false").PausesFile(second, ten); err != nil || last != nil {
		t.Errorf("with no pause, got %s, %v", last, err)
	}
}

func TestAChangeToThePausesChangesTheConfig(t *testing.T) {
	first, _ := runner(t, "").Config(Inputs{Pauses: []byte("one")})
	second, _ := runner(t, "").Config(Inputs{Pauses: []byte("another")})
	if bytes.Equal(first, second) {
		t.Errorf("both are:\n%s", first)
	}
}

func TestAPausedCellThatDoesNotExistIsAWarning(t *testing.T) {
	review, err := runner(t, "cells: [{name: vms, count: 2}], paused_cells: [vms-2, vms]").Review(Policy{}, nil)
	if err != nil || len(review.Warnings) != 1 || review.Warnings[0].Message != `paused_cells: there is no cell named "vms"` {
		t.Errorf("%v, %v", review.Warnings, err)
	}
}
