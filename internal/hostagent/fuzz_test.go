package hostagent

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const (
	helloLine   = `{"ID":1,"Op":"greet","Hello":{"Owner":"runner","Manager":"manager","Capacity":2,"MaxUses":3}}` + "\n"
	sampleTable = `{"version":1,"owner":"runner","uses":1,"slots":[{"manager":"gone","job":7,"until":"2030-01-01T00:00:00+01:00"}]}  `
)

// FuzzEachRequestIsAnswered gives a host agent any input, on a machine with any slot table.
func FuzzEachRequestIsAnswered(f *testing.F) {
	f.Add(helloLine+`{"ID":2,"Op":"reserve"}{"ID":3,"Op":"book","Reserved":true,"Slot":{"job":8,"seat":{"number":1}}}{"ID":4,"Op":"retire"}`, "")
	f.Add(helloLine+`{"ID":2,"Op":"take","Slot":{"job":7}}{"ID":3,"Op":"adopt"}{"ID":4,"Op":"stop"}{"ID":5,"Op":"remove"}{"ID":6,"Op":"release"}`, sampleTable)
	f.Add(helloLine, sampleTable[:40])
	f.Fuzz(func(t *testing.T, input, table string) {
		unanswered := idsOfHarmlessRequests(t, input)
		parent := filepath.Join(t.TempDir(), "parent")
		dir := filepath.Join(parent, "agent")
		tablePath := filepath.Join(dir, "ledger.json")
		must(t, os.MkdirAll(dir, 0o700))
		must(t, os.WriteFile(tablePath, []byte(table), 0o600))
		var output bytes.Buffer
		var fatal error
		synctest.Test(t, func(t *testing.T) { fatal = Serve(t.Context(), dir, strings.NewReader(input), &output) })

		var last Report
		for line := range bytes.Lines(output.Bytes()) {
			if report, ok := decodeReport(line); ok {
				last = report
				if len(unanswered) > 0 && unanswered[0] == report.ID {
					unanswered = unanswered[1:]
				}
			}
		}
		if fatal == nil && len(unanswered) > 0 || fatal != nil && last.Error == "" {
			t.Errorf("it ended with %v, and without an answer to %v: %s", fatal, unanswered, &output)
		}
		stored, err := os.ReadFile(tablePath)
		must(t, err)
		if string(stored) != table && (!isSlotTable(stored) || table != "" && !isSlotTable([]byte(table))) {
			t.Errorf("the slot table became %q", bytes.TrimSpace(stored))
		}
		for _, outer := range []string{parent, filepath.Dir(parent)} {
			if entries, _ := os.ReadDir(outer); len(entries) != 1 {
				t.Errorf("it wrote outside its folder: %v", entries)
			}
		}
	})
}

func isSlotTable(data []byte) bool { return json.Unmarshal(data, new(SlotTable)) == nil }

// idsOfHarmlessRequests returns the ids that need an answer. It skips a test whose input could start a program, or lead out of the test's folder.
func idsOfHarmlessRequests(t *testing.T, input string) (ids []uint64) {
	t.Helper()
	for decoder := json.NewDecoder(strings.NewReader(input)); ; {
		var request Request
		if decoder.Decode(&request) != nil {
			return ids
		}
		if request.Op == OpStart || strings.Count(string(request.Hello.Owner)+request.Hello.Manager, "..") > 2 {
			t.Skip()
		}
		if request.ID != 0 {
			ids = append(ids, request.ID)
		}
	}
}

// FuzzAReplyIsFoundAfterAnyOutput has a machine print anything, reply with an error, and disconnect at once.
func FuzzAReplyIsFoundAfterAnyOutput(f *testing.F) {
	f.Add("{\"welcome\": true}\r\nLast login: never")
	f.Add(`{"ID":2,"State":{"version":1,"slots":[{"job":7}],"Living":["a"],"Watched":{"7":null}},"Now":"2030-01-01T00:00:00Z"}`)
	f.Fuzz(func(t *testing.T, output string) {
		hasReply := slices.ContainsFunc(strings.Split(output, "\n"), func(line string) bool {
			report, ok := decodeReport([]byte(line))
			return ok && report.ID == 1
		})
		synctest.Test(t, func(t *testing.T) {
			if err := openWithLastWords(t, output); !hasReply {
				expectError(t, err, "last words")
			}
		})
	})
}

// openWithLastWords opens a session to a machine that has printed the output, replied and disconnected before the caller waits for that reply.
func openWithLastWords(t *testing.T, output string) error {
	t.Helper()
	ours, theirs := net.Pipe()
	go func() {
		defer theirs.Close()
		_ = json.NewDecoder(theirs).Decode(new(Request))
		_, _ = io.WriteString(theirs, output)
		_ = sendFatal(theirs, Request{ID: 1}, errors.New("last words"))
	}()
	session, _, err := Open(t.Context(), slowToReturn{ours}, testHello, func(*Session, State) {})
	if err == nil {
		session.Close()
	}
	return err
}

// slowToReturn is a connection whose writes return a while after they have arrived.
type slowToReturn struct{ net.Conn }

func (c slowToReturn) Write(p []byte) (int, error) {
	defer time.Sleep(time.Millisecond)
	return c.Conn.Write(p)
}

func TestAReplyCountsEvenIfTheConnectionThenCloses(t *testing.T) {
	for range 20 { // a select takes any of the cases that are ready
		synctest.Test(t, func(t *testing.T) { expectError(t, openWithLastWords(t, ""), "last words") })
	}
}
