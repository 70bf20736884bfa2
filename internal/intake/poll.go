package intake

import (
	"context"
	"errors"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
)

const (
	// lendAfter is how long a request that should be held must be open before it is taken to be.
	lendAfter = time.Second
	// unreadyInterval is how often an executor that cannot take a job is looked at.
	unreadyInterval = 200 * time.Millisecond
)

// room backs one job request: a slot of the manager, and a place in the executor.
type room struct {
	slot        *slot
	reservation executor.Reservation
}

func (r room) release() {
	r.reservation.Release()
	r.slot.release()
}

// poll keeps one job request going until ctx ends.
func (r *runner) poll(ctx context.Context) {
	pace := newPacer(r.CheckInterval, &r.turns)
	for {
		room, found := r.findRoom(ctx)
		if !found {
			return
		}
		answer, err := r.ask(room, pace)
		wait := pace.after(answer, err, time.Now())
		// A hold follows its scan at once and in the same room, or the queue may change and make it a real request.
		if pace.holding && ctx.Err() == nil {
			answer, err = r.ask(room, pace)
			wait = pace.after(answer, err, time.Now())
		}
		switch accepted := time.Now(); {
		case answer.Job != nil:
			r.jobs.start(func() { r.take(answer, room, accepted) })
		case err == nil && !answer.Contended:
			room.reservation.Unused()
			room.release()
		default:
			room.release()
		}
		backoff.Sleep(ctx, wait)
	}
}

// findRoom returns false if ctx ends first. It never waits for the executor with a slot in hand, which other entries could use.
func (r *runner) findRoom(ctx context.Context) (room, bool) {
	slot := r.claim()
	for slot.acquire(ctx, inTurn) && ctx.Err() == nil {
		err := r.executor.Ready()
		r.unready.set(err)
		if err == nil {
			var reservation executor.Reservation
			if reservation, err = r.executor.Reserve(ctx); err == nil {
				return room{slot, reservation}, true
			}
		}
		slot.release()
		if noRoom, ok := errors.AsType[*executor.NoRoomError](err); ok {
			noRoom.Wait(ctx)
		} else {
			backoff.Sleep(ctx, unreadyInterval)
		}
	}
	slot.release()
	return room{}, false
}

// ask makes one request. A held request cannot turn into a job, so it lends its room to others.
func (r *runner) ask(room room, pace *pacer) (gitlab.Answer, error) {
	if pace.holding {
		lent := make(chan struct{})
		timer := time.AfterFunc(lendAfter, func() {
			room.release()
			close(lent)
		})
		defer func() {
			if !timer.Stop() {
				<-lent
			}
		}()
	}
	answer, err := r.gitlab.RequestJob(r.identity, pace.version)
	r.unanswerable.set(err)
	// Only time tells a hold from a slow answer, and that is too little to lend the last of a quota on.
	if answer.LongPolling && room.reservation.Scarce() {
		answer.LongPolling, answer.Version = false, ""
	}
	return answer, err
}
