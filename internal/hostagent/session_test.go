package hostagent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var testHello = Hello{Owner: "runner", Manager: "manager", Capacity: 2}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got the error %v, want one that says %q", err, part)
	}
}

// scriptedAgent returns a connection to a host agent that answers the first request with that report, and then says nothing.
func scriptedAgent(report Report) net.Conn {
	ours, theirs := net.Pipe()
	go func() {
		var request Request
		_ = json.NewDecoder(theirs).Decode(&request)
		report.ID = request.ID
		_ = json.NewEncoder(theirs).Encode(report)
		_, _ = io.Copy(io.Discard, theirs)
	}()
	return ours
}

func TestHeartbeatsKeepAnIdleSessionOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session, _ := mustConnect(t, t.TempDir(), "manager")
		time.Sleep(3 * silenceTimeout)
		expect(t, session, OpPing, 0, nil)
	})
}

func TestASessionEndsWhenItsAgentFallsSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session, _, err := Open(t.Context(), scriptedAgent(Report{Now: time.Now()}), testHello, func(*Session, State) {})
		must(t, err)
		began := time.Now()
		_, err = session.Call(t.Context(), Request{Op: OpReserve})
		if !errors.Is(err, ErrDisconnected) || time.Since(began) != silenceTimeout {
			t.Errorf("got %v after %s", err, time.Since(began))
		}
	})
}

func TestACallEndsWithItsContextAndLeavesTheSessionOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session, _, err := Open(t.Context(), scriptedAgent(Report{Now: time.Now()}), testHello, func(*Session, State) {})
		must(t, err)
		defer session.Close()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = session.Call(ctx, Request{Op: OpReserve})
		if !errors.Is(err, context.DeadlineExceeded) || session.Lifetime.Err() != nil {
			t.Errorf("got %v, and the session has %v", err, session.Lifetime.Err())
		}
	})
}

func TestAnAgentExitsWhenItsManagerFallsSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		defer ours.Close()
		go func() { _ = json.NewEncoder(ours).Encode(Request{ID: 1, Op: OpHello, Hello: testHello}) }()
		began := time.Now()
		must(t, Serve(t.Context(), t.TempDir(), theirs, io.Discard))
		if waited := time.Since(began); waited != silenceTimeout {
			t.Errorf("it exited after %s", waited)
		}
	})
}

func TestAnAgentThatCannotStartIsQuoted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		go func() {
			defer theirs.Close()
			fmt.Fprint(theirs, "Welcome\nsh: berth-agent: Exec format error\n\n")
		}()
		_, _, err := Open(t.Context(), ours, testHello, func(*Session, State) {})
		expectError(t, err, `the connection to the machine was lost after it said "sh: berth-agent: Exec format error"`)
	})
}

func TestIdleTimeIsGivenByTheManagersClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		machineNow := time.Now().Add(5 * time.Hour)
		report := Report{Now: machineNow}
		report.State.SlotTable = SlotTable{Version: 1, IdleSince: machineNow.Add(-time.Minute)}
		session, state, err := Open(t.Context(), scriptedAgent(report), testHello, func(*Session, State) {})
		must(t, err)
		defer session.Close()
		if idle := time.Since(state.IdleSince); idle != time.Minute {
			t.Errorf("it has been idle for %s", idle)
		}
	})
}

func TestAManagerIsToldOfAnothersChangeWithoutAsking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		ours, theirs := net.Pipe()
		go func() { _ = Serve(t.Context(), dir, theirs, theirs) }()
		var latest atomic.Pointer[State]
		watcher, _, err := Open(t.Context(), ours, testHello, func(_ *Session, state State) { latest.Store(&state) })
		must(t, err)
		defer watcher.Close()

		other, _ := mustConnect(t, dir, "other")
		expect(t, other, OpAssign, 7, nil)
		time.Sleep(pollInterval)
		synctest.Wait()
		if state := latest.Load(); state.SlotOf(7).Manager != "other" || len(state.Connected) != 2 {
			t.Errorf("got %+v", state)
		}
	})
}

func TestADamagedLedgerIsReportedAndKept(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "ledger.json")
	const damaged = `{"version":1,"slo`
	must(t, os.WriteFile(path, []byte(damaged), 0o600))
	_, _, err := connect(t, dir, testHello)
	if err == nil {
		t.Error("the session opened")
	}
	if kept, _ := os.ReadFile(path); string(kept) != damaged {
		t.Errorf("the file now holds %q", kept)
	}
}

func TestAManagerWithoutANameIsRefused(t *testing.T) {
	_, _, err := connect(t, t.TempDir(), Hello{Owner: "runner"})
	expectError(t, err, "the manager has no name")
}
