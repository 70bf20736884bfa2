package keeper

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"time"
)

// glance is how often the ledger is read for what other keepers have done.
const glance = 250 * time.Millisecond

// Serve is a keeper for the books in dir. It returns when its manager hangs up or falls silent. Jobs run on.
func Serve(ctx context.Context, dir string, in io.Reader, out io.Writer) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	quiet := time.AfterFunc(silence, hangUp)
	defer quiet.Stop()
	requests := make(chan Request)
	go func() {
		defer hangUp()
		for decoder := json.NewDecoder(in); ; quiet.Reset(silence) {
			var request Request
			if decoder.Decode(&request) != nil {
				return
			}
			select {
			case requests <- request:
			case <-ctx.Done():
				return
			}
		}
	}()

	var request Request
	select {
	case request = <-requests:
	case <-ctx.Done():
		return nil
	}
	books, err := openBooks(dir, request.Hello)
	if err != nil {
		return errors.Join(err, send(out, Report{ID: request.ID, Error: err.Error()}))
	}
	defer books.close()
	k := keeper{books: books, jobs: newJobs(ctx, dir, request.Hello.Owner)}
	ticker := time.NewTicker(glance)
	defer ticker.Stop()
	for told := (State{}); ; {
		report, err := k.answer(request)
		if err != nil {
			return errors.Join(err, send(out, Report{ID: request.ID, Error: err.Error()}))
		}
		if request.ID != 0 || !reflect.DeepEqual(report.State, told) {
			if told = report.State; send(out, report) != nil {
				return nil
			}
		}
		select {
		case request = <-requests:
		case <-ticker.C:
			request = Request{Op: Ping}
		case <-ctx.Done():
			return nil
		}
	}
}

// send begins with a line break, to part the report from whatever a login script has printed.
func send(out io.Writer, report Report) error {
	report.Now = time.Now()
	line := bytes.NewBufferString("\n")
	if err := json.NewEncoder(line).Encode(report); err != nil {
		return err
	}
	_, err := out.Write(line.Bytes())
	return err
}

type keeper struct {
	books *books
	jobs  *jobs
}

// answer's error is the end of the keeper. The failure of one request is in the report.
func (k keeper) answer(request Request) (report Report, err error) {
	var failure error
	switch id := request.Slot.Job; request.Op {
	case Start:
		failure = k.jobs.start(request.Plan)
	case Stop:
		k.jobs.stop(id, request.Cause)
	case Remove:
		failure = k.jobs.remove(id)
	case Adopt:
		report.Records, failure = k.jobs.adopt()
		for _, record := range report.Records {
			if _, _, err := k.books.apply(Request{Op: Take, Slot: SlotFor(record)}); err != nil {
				return report, err
			}
		}
	case Release:
		if k.jobs.exists(id) { // its slot is free only once it has been cleared up
			request.Op, report.Refused = Ping, true
		}
	}
	if failure != nil {
		report.Error = failure.Error()
	}
	state, granted, err := k.books.apply(request)
	state.Watched = k.jobs.outcomes()
	report.ID, report.State, report.Refused = request.ID, state, report.Refused || !granted
	return report, err
}
