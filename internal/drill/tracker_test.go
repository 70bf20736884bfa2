package drill

import (
	"context"
	"testing"

	"github.com/berth-ci/berth/internal/executor"
)

// retriedPlacement is worth one more try.
type retriedPlacement struct {
	executor.UnconfirmedStart
	isPlacedAgain bool
}

func (p *retriedPlacement) WorthRetrying() bool { return !p.isPlacedAgain }

func (p *retriedPlacement) PlaceAgain(context.Context) error {
	p.isPlacedAgain = true
	return nil
}

func TestATrackedJobIsPlacedAgainAsARealOneIs(t *testing.T) {
	if executor.RetrierOf(trackingPlacement{Placement: executor.UnconfirmedStart{}}) != nil {
		t.Error("a job gets another try that its executor cannot make")
	}

	inner := &retriedPlacement{}
	tracked := trackingPlacement{Placement: inner}
	retrier := executor.RetrierOf(tracked)
	if retrier == nil {
		t.Fatal("the job gets no other try")
	}
	if err := retrier.PlaceAgain(t.Context()); err != nil || !inner.isPlacedAgain {
		t.Errorf("the try has not reached the executor: %v", err)
	}
	if executor.RetrierOf(tracked) != nil {
		t.Error("the job gets a try after its last")
	}
}
