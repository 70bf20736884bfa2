package hostagent

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
)

// connect runs a host agent on the slot table in dir, behind a login script that prints. disconnect returns once that agent has exited.
func connect(t *testing.T, dir string, hello Hello) (_ *Session, disconnect func(), err error) {
	t.Helper()
	ours, theirs := net.Pipe()
	var untilExit sync.WaitGroup
	untilExit.Go(func() {
		defer theirs.Close()
		_, _ = io.WriteString(theirs, "{\"welcome\": true}\nLast login: never")
		_ = Serve(t.Context(), dir, theirs, theirs) // the session reports it
	})
	session, _, err := Open(t.Context(), ours, hello, func(*Session, State) {})
	disconnect = func() {
		_ = ours.Close()
		untilExit.Wait()
	}
	t.Cleanup(disconnect)
	return session, disconnect, err
}

func mustConnect(t *testing.T, dir, manager string) (*Session, func()) {
	t.Helper()
	session, disconnect, err := connect(t, dir, Hello{Owner: "runner", Manager: manager, Capacity: 2, MaxUses: 3})
	if err != nil {
		t.Fatal(err)
	}
	return session, disconnect
}

func expect(t *testing.T, session *Session, op Op, job int64, want error) State {
	t.Helper()
	report, err := session.Call(t.Context(), Request{Op: op, Slot: Slot{Job: job}})
	if !errors.Is(err, want) {
		t.Fatalf("%s %d: got %v, want %v, with %+v", op, job, err, want, report.State)
	}
	return report.State
}

func TestOfManyManagersOneUsesASingleUseMachineOrRetiresIt(t *testing.T) {
	for range 20 {
		dir := t.TempDir()
		var (
			managers sync.WaitGroup
			won      [2]atomic.Int32
		)
		for i := range 6 {
			managers.Go(func() {
				session, _, err := connect(t, dir, Hello{Owner: "runner", Manager: fmt.Sprint(i), Capacity: 1, MaxUses: 1})
				if err != nil {
					t.Error(err)
				} else if _, err := session.Call(t.Context(), Request{Op: []Op{OpAssign, OpRetire}[i%2], Slot: Slot{Job: int64(1 + i)}}); err == nil {
					won[i%2].Add(1)
				}
			})
		}
		managers.Wait()
		if won[0].Load()+min(won[1].Load(), 1) != 1 {
			t.Fatalf("%d used it, and %d retired it", won[0].Load(), won[1].Load())
		}
	}
}

func TestAManagersDeathFreesItsReservationsButNotItsJobs(t *testing.T) {
	dir := t.TempDir()
	first, disconnect := mustConnect(t, dir, "first")
	second, _ := mustConnect(t, dir, "second")
	expect(t, first, OpAssign, 1, nil)
	expect(t, first, OpReserve, 0, nil)
	expect(t, second, OpReserve, 0, ErrRefused)
	expect(t, second, OpRelease, 1, ErrRefused)
	disconnect()
	expect(t, second, OpRetire, 0, ErrRefused)
	expect(t, second, OpAssign, 2, nil)
	expect(t, second, OpTakeOver, 1, nil)
	expect(t, second, OpRelease, 1, nil)
	expect(t, second, OpRelease, 2, nil)
	expect(t, second, OpReserve, 0, nil)
	expect(t, second, OpReserve, 0, ErrRefused) // that would be its fourth use
	expect(t, second, OpRelease, 0, nil)
	expect(t, second, OpRetire, 0, nil)
	expect(t, second, OpAssign, 3, ErrRefused)
}

func TestAManagerThatConnectsAgainEndsItsOldHostAgent(t *testing.T) {
	dir := t.TempDir()
	old, _ := mustConnect(t, dir, "manager")
	expect(t, old, OpAssign, 1, nil)
	expect(t, old, OpReserve, 0, nil)
	again, _ := mustConnect(t, dir, "manager")
	<-old.Lifetime.Done()
	if state := expect(t, again, OpPing, 0, nil); len(state.Slots) != 1 || state.SlotOf(1).Manager != "manager" {
		t.Errorf("got %+v", state)
	}
}

// This is version 1 as it is stored. Every later release must read it.
func TestAStoredLedgerOpens(t *testing.T) {
	dir := t.TempDir()
	const stored = `{"version":1,"owner":"runner","uses":2,"slots":[{"manager":"gone","job":7,"seat":{"project_id":1,"number":3,"in_project":0},` +
		`"until":"2030-01-01T00:00:00Z"}],"idle_since":"2029-01-01T00:00:00Z"}   `
	if err := os.WriteFile(filepath.Join(dir, "ledger.json"), []byte(stored), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, _, err := connect(t, dir, Hello{Owner: "another", Manager: "stranger"}); !errors.Is(err, ErrRefused) {
		t.Errorf("another runner got %v", err)
	}
	session, _ := mustConnect(t, dir, "manager")
	if state := expect(t, session, OpPing, 0, nil); state.Uses != 2 || state.SlotOf(7).ConcurrentIDs.Number != 3 || state.SlotOf(7).Until.Year() != 2030 {
		t.Errorf("got %+v", state)
	}
}
