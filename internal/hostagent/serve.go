package hostagent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"time"
)

// pollInterval is how often the host agent looks for jobs that have ended, and for other host agents' changes to the slot table.
const pollInterval = 250 * time.Millisecond

// Serve runs a host agent for the slot table in dir. It returns when its manager disconnects or falls silent. Jobs run on.
func Serve(ctx context.Context, dir string, in io.Reader, out io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silenceTimer := time.AfterFunc(silenceTimeout, cancel)
	defer silenceTimer.Stop()
	requests := make(chan Request)
	go func() {
		defer cancel()
		readRequests(ctx, in, requests, silenceTimer)
	}()

	var first Request
	select {
	case first = <-requests:
	case <-ctx.Done():
		return nil
	}
	slots, err := openSlotFile(dir, first.Hello)
	if err != nil {
		return sendFatal(out, first, err)
	}
	defer slots.close()
	s := server{slots: slots, jobs: newJobRunner(ctx, dir, first.Hello.Owner)}
	return s.serve(ctx, first, requests, out)
}

// readRequests passes on requests until the input or ctx ends. Each one restarts the timer.
func readRequests(ctx context.Context, in io.Reader, requests chan<- Request, silenceTimer *time.Timer) {
	decoder := json.NewDecoder(in)
	for {
		var request Request
		if err := decoder.Decode(&request); err != nil {
			return
		}
		select {
		case requests <- request:
			silenceTimer.Reset(silenceTimeout)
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

// send writes a report as one line. A line break comes first, to part it from whatever a login script has printed.
func send(out io.Writer, report Report) error {
	report.Now = time.Now()
	line := bytes.NewBufferString("\n")
	if err := json.NewEncoder(line).Encode(report); err != nil {
		return err
	}
	_, err := out.Write(line.Bytes())
	return err
}

// server handles the requests of one manager.
type server struct {
	slots *slotFile
	jobs  *jobRunner
}

// serve answers that request and those that follow. Between them it polls, and reports the state whenever that has changed.
func (s server) serve(ctx context.Context, request Request, requests <-chan Request, out io.Writer) error {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	var lastSent State
	for {
		report, err := s.handle(request)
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
			request = Request{Op: OpPing}
		case <-ctx.Done():
			return nil
		}
	}
}

// handle carries out one request. An error that it returns ends the host agent; that of a single job is in the report.
func (s server) handle(request Request) (Report, error) {
	report := Report{ID: request.ID}
	id := request.Slot.Job
	var jobErr error
	switch request.Op {
	case OpStart:
		jobErr = s.jobs.start(request.Plan)
	case OpStop:
		s.jobs.stop(id, request.Cause)
	case OpRemove:
		jobErr = s.jobs.remove(id)
	case OpAdopt:
		report.Records, jobErr = s.jobs.adopt()
		for _, record := range report.Records {
			if _, _, err := s.slots.apply(Request{Op: OpTakeOver, Slot: SlotFor(record)}); err != nil {
				return report, err
			}
		}
	case OpRelease:
		if s.jobs.exists(id) { // its slot is free only once the job has been removed
			report.Refused = true
			request.Op = OpPing
		}
	}
	if jobErr != nil {
		report.Error = jobErr.Error()
	}

	state, granted, err := s.slots.apply(request)
	state.Watched = s.jobs.outcomes()
	report.State = state
	if !granted {
		report.Refused = true
	}
	return report, err
}
