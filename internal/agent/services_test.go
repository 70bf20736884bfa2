package agent

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/job"
)

func TestOnlyAServicesOwnEndStopsTheWaitForIt(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	open, shut := []string{listener.Addr().String()}, []string{"127.0.0.1:0"}
	s := services{endedFile: filepath.Join(t.TempDir(), "ended")}
	if err := os.WriteFile(s.endedFile, []byte(job.EndedServices{1: "it ended"}.Encode()), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name         string
		closed, left closedPorts
		ended        job.EndedServices
		timesOut     bool
	}{
		{"another has ended", closedPorts{0: shut}, closedPorts{0: shut}, job.EndedServices{}, true},
		{"it has ended while another is slow", closedPorts{0: shut, 1: shut}, closedPorts{0: shut, 1: shut}, job.EndedServices{1: "it ended"}, false},
		{"its port is open", closedPorts{1: open}, closedPorts{}, job.EndedServices{}, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			limit := time.Minute
			if c.timesOut {
				limit = 50 * time.Millisecond
			}
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			ended := s.await(ctx, c.closed)
			if diff := cmp.Diff(c.ended, ended) + cmp.Diff(c.left, c.closed); diff != "" || (ctx.Err() != nil) != c.timesOut {
				t.Errorf("the wait ended with %v\n%s", ctx.Err(), diff)
			}
		})
	}
}
