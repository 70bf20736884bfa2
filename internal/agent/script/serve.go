package script

import (
	"context"
	"encoding/json"
	"math"
	"os"
	"sync"

	"github.com/berth-ci/berth/internal/agent/usage"
)

// Serve is the build container's side: it runs the helper's scripts until the helper hangs up.
func Serve(invitation Invitation, scratchDir string) error {
	conn, err := invitation.dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	helper := &wire{conn: conn, maxFrame: math.MaxInt32}
	local := NewLocal(scratchDir, stream{helper, frameStdout}, stream{helper, frameStderr}, nil)
	defer local.Close()
	local.asInit = os.Getpid() == 1
	greeting := hello{Key: invitation.Key, Account: Account{UID: os.Getuid(), GID: os.Getgid()}}
	if err := sendJSON(helper, frameHello, greeting); err != nil {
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
			end := runMeasured(ctx, local, meter, command)
			_ = sendJSON(helper, frameEnded, end)
		})
	}
}

func runMeasured(ctx context.Context, local *Local, meter *usage.Meter, command Command) (end ended) {
	used := meter.During(func() {
		var err error
		if end.Result, err = local.Run(ctx, command); err != nil {
			end.Error = err.Error()
		}
	})
	end.Usage = used
	return end
}
