package desired

import (
	"slices"
	"time"

	"github.com/berth-ci/berth/api/v1beta2"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/pause"
)

// PausesFile returns the file that gives the spec's pauses to the managers, or nil if there are none.
// A pause that the earlier file has too keeps its start.
func (o Owner) PausesFile(earlierFile []byte, now time.Time) ([]byte, error) {
	earlier, _ := pause.Decode(earlierFile) // a damaged one is replaced
	var pauses pause.List
	for _, entry := range o.Entries {
		cells := slices.Sorted(slices.Values(entry.PausedCells))
		if entry.Paused {
			cells = append(cells, "")
		}
		for _, cell := range cells {
			pauses = append(pauses, earlier.KeepingSince(pause.Pause{
				Target: pause.Target{Runner: entry.Name, Cell: cell},
				By:     o.String(),
				Reason: entry.PauseReason,
				Since:  now.UTC().Truncate(time.Second),
			}))
		}
	}
	if pauses == nil {
		return nil, nil
	}
	return pause.Encode(pauses)
}

// warnOfUnknownPausedCells is no error, since that would keep the other pauses from the managers.
func (r *Review) warnOfUnknownPausedCells(o Owner, entry v1beta2.NamedEntry, cells []*config.Runner) {
	for _, name := range entry.PausedCells {
		if !slices.ContainsFunc(cells, func(cell *config.Runner) bool { return cell.Cell.Name == name }) {
			r.Warnings = append(r.Warnings, Problemf(v1beta2.ReasonConfigFinding, "%spaused_cells: there is no cell named %q", o.MessagePrefix(entry.Name), name))
		}
	}
}
