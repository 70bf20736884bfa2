package agent

import (
	"context"
	"errors"
	"sync"

	"github.com/berth-ci/berth/internal/job"
)

// contact is the agent's first call to GitLab, and all the sending that follows it.
//
// A helper starts before the job's images are pulled, and fills the project folder meanwhile. Until the build container has started,
// it runs no hook or script and leaves the log to the manager, which can therefore still place the job elsewhere.
type contact struct {
	// settled is closed once GitLab has answered, or err says why it never will.
	settled chan struct{}
	err     error
	// failed is done once err is set.
	failed context.Context
	// buildStarted is false if the agent has ended while it waited for the job's containers.
	buildStarted bool
	stopSending  context.CancelFunc
	running      sync.WaitGroup
}

var errNoContact = errors.New("the agent has not reached GitLab")

// makeContact waits for the build container, and then for GitLab's answer, in the background. It then sends the log until endContact.
func (e *engine) makeContact(ctx context.Context) {
	c := &e.contact
	c.settled = make(chan struct{})
	var fail context.CancelFunc
	c.failed, fail = context.WithCancel(context.Background())
	var sending context.Context
	sending, c.stopSending = context.WithCancel(context.WithoutCancel(ctx))
	c.running.Go(func() {
		c.err = e.callFirst(ctx)
		close(c.settled)
		if c.err != nil {
			fail()
			return
		}
		e.uplink.Run(sending)
	})
}

func (e *engine) callFirst(ctx context.Context) error {
	preamble, err := e.backend.awaitBuildStart(ctx, e.plan)
	if err != nil {
		return err
	}
	e.contact.buildStarted = true
	if err := e.uplink.SetPreamble(preamble); err != nil {
		return err
	}
	return e.uplink.AwaitFirstReply(ctx, e.plan.ContactTimeout)
}

// awaitContactUnlessCanceled must come before any hook or script: a script behind a blocked route could be neither seen nor cancelled.
func (e *engine) awaitContactUnlessCanceled(ctx context.Context) error {
	err := e.awaitContact(ctx)
	if err == nil && e.uplink.Canceling.Err() != nil {
		return errCanceled
	}
	return err
}

// awaitContact waits until GitLab has answered the first call.
func (e *engine) awaitContact(ctx context.Context) error {
	before := e.preparing.Load()
	e.setPreparing(waitingForContainers)
	defer e.preparing.Store(before)
	select {
	case <-e.contact.settled:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if e.contact.err != nil {
		return errNoContact
	}
	return nil
}

// endContact waits for the first call, and stops the sending that has followed it. It returns that call's error.
func (e *engine) endContact() error {
	e.contact.stopSending()
	e.contact.running.Wait()
	return e.contact.err
}

// outcomeWithoutContact returns the outcome of a job whose first call was never made or never answered.
func (e *engine) outcomeWithoutContact(interrupted bool) job.Outcome {
	err := e.contact.err
	if interrupted {
		err = job.ErrInterrupted
	}
	if interrupted || !e.contact.buildStarted {
		return job.Outcome{Interrupted: true, Unstarted: !e.contact.buildStarted, Failure: job.AsFailure(err)}
	}
	return outcomeOfFirstCall(err)
}
