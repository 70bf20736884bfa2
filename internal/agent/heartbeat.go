package agent

import (
	"context"
	"os"
	"time"

	"github.com/berth-ci/berth/internal/job"
)

// runHeartbeat runs for as long as a manager keeps writing to standard input. On Docker, its container shows that the manager is alive.
func runHeartbeat(ctx context.Context) {
	ctx, end := context.WithCancel(ctx)
	timeout := time.AfterFunc(job.HeartbeatTimeout, end)
	go func() {
		defer end()
		buffer := make([]byte, 64)
		for {
			if _, err := os.Stdin.Read(buffer); err != nil {
				return
			}
			timeout.Reset(job.HeartbeatTimeout)
		}
	}()
	<-ctx.Done()
}
