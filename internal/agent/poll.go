package agent

import (
	"context"
	"os"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
)

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// pollUntil waits for a condition to hold. It returns false if ctx ends first.
func pollUntil(ctx context.Context, condition func() bool) bool {
	for pause := time.Millisecond; !condition(); pause = min(2*pause, 50*time.Millisecond) {
		if !backoff.Sleep(ctx, pause) {
			return false
		}
	}
	return true
}
