package remote

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/hostagent"
)

// pipeRuntime connects to a host agent that the test plays.
type pipeRuntime struct {
	Runtime
	conn net.Conn
}

func (r pipeRuntime) Connect(context.Context) (io.ReadWriteCloser, error) { return r.conn, nil }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A job that is not found is run again from the journal.
func TestAHostThatHasOnlyJustConnectedDoesNotDenyItsJobs(t *testing.T) {
	near, far := net.Pipe()
	defer far.Close()
	host := NewManager("runner", Limits{Capacity: 1}).NewHost(t.Context(), HostOptions{Runtime: pipeRuntime{conn: near}})
	go func() { _ = host.Connect(t.Context(), nil) }()

	requests := json.NewDecoder(far)
	var hello, ping hostagent.Request
	must(t, requests.Decode(&hello))
	table := hostagent.SlotTable{Version: 1, Slots: []hostagent.Slot{{Manager: "another", Job: 7}}}
	state := hostagent.State{SlotTable: table, Connected: []string{"another"}}
	must(t, json.NewEncoder(far).Encode(hostagent.Report{ID: hello.ID, State: state, Now: time.Now()}))
	must(t, requests.Decode(&ping)) // which is not answered yet

	if found, err := host.FindJob(7, time.Time{}); !found || err != nil {
		t.Errorf("FindJob returned %t, %v", found, err)
	}
}
