package script

import (
	"context"
	"encoding/json"
	"math"
	"os"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/agent/usage"
	"github.com/berth-ci/berth/internal/backoff"
)

// Serve connects to the helper from the build container, and runs its scripts until it hangs up.
// If the helper asks it to stay, it returns only after that time, or when staying ends.
func Serve(staying context.Context, info ConnectInfo, scratchDir string) error {
	conn, err := info.dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	helper := &frameConn{conn: conn, maxFrame: math.MaxInt32}
	local := NewLocal(scratchDir, frameWriter{helper, frameStdout}, frameWriter{helper, frameStderr}, nil)
	defer local.Close()
	local.asInit = os.Getpid() == 1
	hello := helloMessage{Key: info.Key, User: User{UID: os.Getuid(), GID: os.Getgid()}}
	if err := sendJSON(helper, frameHello, hello); err != nil {
		return err
	}

	meter := usage.NewMeter(os.DirFS("/"))
	var running sync.WaitGroup
	stop := func() {}
	defer func() {
		stop()
		running.Wait()
	}()
	for {
		kind, body, err := helper.receive()
		if err != nil {
			return nil // hanging up is how the helper ends the job
		}
		stop()
		if kind == frameKeep {
			return stay(staying, body)
		}
		if kind != frameRun {
			continue
		}
		var command Command
		if err := json.Unmarshal(body, &command); err != nil {
			return err
		}
		ctx, cancel := context.WithCancel(context.Background())
		stop = cancel
		running.Go(func() {
			result := runMeasured(ctx, local, meter, command)
			_ = sendJSON(helper, frameResult, result)
		})
	}
}

// stay waits for the time in a frameKeep, or until ctx ends.
func stay(ctx context.Context, body []byte) error {
	var duration time.Duration
	if err := json.Unmarshal(body, &duration); err != nil {
		return err
	}
	backoff.Sleep(ctx, duration)
	return nil
}

// runMeasured runs a script, and adds the container's resource usage to its result.
func runMeasured(ctx context.Context, local *Local, meter *usage.Meter, command Command) (result resultMessage) {
	used := meter.Measure(func() {
		var err error
		if result.Result, err = local.Run(ctx, command); err != nil {
			result.Error = err.Error()
		}
	})
	result.Usage = used
	return result
}
