package checkout

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"
)

const (
	// DefaultStallTimeout is how long a first try waits for a server that sends nothing.
	DefaultStallTimeout = 30 * time.Second
	// busyServerTimeout is the stall timeout for a server that sends keepalives.
	busyServerTimeout = time.Hour

	packetTraceVariable = "GIT_TRACE_PACKET"
)

// download runs a git command that fetches, and makes it fail on a stall. The next try then waits twice as long.
//
// Git's limit is in whole bytes a second, and a server that is still packing a large repository sends less than one.
// The trace of git's packets tells such a server from a dead one.
func (c *Checkout) download(ctx context.Context, git Git, args ...string) error {
	trace := c.packetTrace()
	defer func() { _ = os.Remove(trace) }()
	git.Env = append([]string{packetTraceVariable + "=" + trace}, git.Env...)
	seconds := strconv.Itoa(int(c.StallTimeout.Seconds()))

	err := c.withCorrelationID(git).withConfig("http.lowSpeedLimit=1", "http.lowSpeedTime="+seconds).run(ctx, args...)
	if err != nil && errors.Is(context.Cause(ctx), errStalled) {
		err = fmt.Errorf("git %s: %w", args[0], errStalled)
	}
	if errors.Is(err, errStalled) {
		c.StallTimeout *= 2
		if endsWithKeepalive(trace) {
			c.StallTimeout = busyServerTimeout
		}
	}
	return err
}

func (c *Checkout) packetTrace() string { return filepath.Join(c.Plan.TempDir, ".berth.packets") }

// withFirstPacketTimeout returns a context that ends if a download has seen no packet in twice the stall timeout.
// Git's own limit begins only after the TLS handshake, and does not apply to SSH.
func (c *Checkout) withFirstPacketTimeout(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(2*c.StallTimeout, func() {
		trace, err := os.Stat(c.packetTrace())
		isSilent := err != nil || trace.Size() == 0
		if isSilent && c.Git.getenv(packetTraceVariable) == "" { // or else the job has sent the trace elsewhere
			cancel(errStalled)
		}
	})
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}

// lastKeepalive matches a packet trace that ends with a keepalive, which is an empty packet of the pack's channel.
// 0002 is what git itself adds to end a response.
var lastKeepalive = regexp.MustCompile(`sideband< \\1\n(.* 0002\n)*$`)

func endsWithKeepalive(trace string) bool {
	file, err := os.Open(trace)
	if err != nil {
		return false
	}
	defer file.Close()
	var last tailBuffer
	_, _ = io.Copy(&last, file)
	return lastKeepalive.Match(last)
}
