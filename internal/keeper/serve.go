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
		readRequests(ctx, in, requests, quiet)
	}()

	var first Request
	select {
	case first = <-requests:
	case <-ctx.Done():
		return nil
	}
	books, err := openBooks(dir, first.Hello)
	if err != nil {
		return sendFatal(out, first, err)
	}
	defer books.close()
	k := keeper{books: books, jobs: newJobs(ctx, dir, first.Hello.Owner)}
	return k.serve(ctx, first, requests, out)
}

// readRequests passes on requests until the input or ctx ends. Each one restarts the timer.
func readRequests(ctx context.Context, in io.Reader, requests chan<- Request, quiet *time.Timer) {
	decoder := json.NewDecoder(in)
	for {
		var request Request
		if err := decoder.Decode(&request); err != nil {
			return
		}
		select {
		case requests <- request:
			quiet.Reset(silence)
		case <-ctx.Done():
			return
		}
	}
}

// sendFatal tells the manager of an error that ends the host agent, and returns that error.
func sendFatal(out io.Writer, request Request, err error) error {
	sendErr := send(out, Report{ID: request.ID, Error: err.Error()})
	return errors.Join(err, sendErr)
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

// serve answers that request and those that follow. Between them it polls, and reports the state whenever that has changed.
func (k keeper) serve(ctx context.Context, request Request, requests <-chan Request, out io.Writer) error {
	ticker := time.NewTicker(glance)
	defer ticker.Stop()
	var lastSent State
	for {
		report, err := k.answer(request)
		if err != nil {
			return sendFatal(out, request, err)
		}
		if request.ID != 0 || !reflect.DeepEqual(report.State, lastSent) {
			if send(out, report) != nil {
				return nil // the manager has disconnected
			}
			lastSent = report.State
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

// answer's error is the end of the keeper. The failure of one request is in the report.
func (k keeper) answer(request Request) (Report, error) {
	report := Report{ID: request.ID}
	id := request.Slot.Job
	var jobErr error
	switch request.Op {
	case Start:
		jobErr = k.jobs.start(request.Plan)
	case Stop:
		k.jobs.stop(id, request.Cause)
	case Remove:
		jobErr = k.jobs.remove(id)
	case Adopt:
		report.Records, jobErr = k.jobs.adopt()
		for _, record := range report.Records {
			if _, _, err := k.books.apply(Request{Op: Take, Slot: SlotFor(record)}); err != nil {
				return report, err
			}
		}
	case Release:
		if k.jobs.exists(id) { // its slot is free only once the job has been removed
			report.Refused = true
			request.Op = Ping
		}
	}
	if jobErr != nil {
		report.Error = jobErr.Error()
	}

	state, granted, err := k.books.apply(request)
	state.Watched = k.jobs.outcomes()
	report.State = state
	if !granted {
		report.Refused = true
	}
	return report, err
}
