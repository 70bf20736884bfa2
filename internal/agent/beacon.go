package agent

import (
	"context"
	"os"
	"time"

	"github.com/berth-ci/berth/internal/job"
)

// runBeacon lives for as long as a manager writes to it. On Docker, its container is that manager's sign of life.
func runBeacon(ctx context.Context) {
	ctx, end := context.WithCancel(ctx)
	silence := time.AfterFunc(job.BeaconTimeout, end)
	go func() {
		defer end()
		beat := make([]byte, 64)
		for {
			if _, err := os.Stdin.Read(beat); err != nil {
				return
			}
			silence.Reset(job.BeaconTimeout)
		}
	}()
	<-ctx.Done()
}
