package dockermachine

import (
	"testing"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/pool"
)

func TestADeletionThatIsRepeatedDuringASlowRemovalUsesUpNoAttempt(t *testing.T) {
	const name = "slow"
	provider := &Provider{
		settings:        config.Machine{MaxRemovalAttempts: 2},
		busy:            map[string]pool.State{},
		removalAttempts: map[string]int{},
		endReasons:      map[string]string{},
	}
	for attempt, wantLast := range []bool{false, false, true} {
		if underWay, isLast := provider.beginRemoval(name); underWay || isLast != wantLast {
			t.Fatalf("attempt %d: under way: %t, last: %t", attempt+1, underWay, isLast)
		}
		for range 5 {
			if underWay, _ := provider.beginRemoval(name); !underWay {
				t.Fatal("a second removal begins beside the first")
			}
		}
		provider.clearBusy(name)
	}
}
