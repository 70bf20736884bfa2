package intake

import (
	"context"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
)

// lendAfter is how long a request that should be held must be open before it is taken to be.
const lendAfter = time.Second

// room backs one job request: a slot of the manager, and a berth in a cell. While it is open, another request may swap berths with it.
type room struct {
	slot  *slot
	berth *berth
}

// poll keeps one job request going until ctx ends.
func (r *runner) poll(ctx context.Context) {
	pace := newPacer(r.CheckInterval, &r.turns)
	for {
		room := r.findRoom(ctx)
		if room == nil {
			return
		}
		answer, err := r.ask(room, pace)
		wait := pace.after(answer, err, time.Now())
		// A hold follows its scan at once and in the same room, or the queue may change and make it a real request.
		if pace.holding && ctx.Err() == nil {
			answer, err = r.ask(room, pace)
			wait = pace.after(answer, err, time.Now())
		}
		if r.closeRoom(room, answer.Job != nil); answer.Job != nil {
			r.jobs.start(r.newPassage(answer, room).run)
		} else {
			if err == nil && !answer.Contended {
				room.berth.reservation.Unused()
			}
			room.berth.leave()
			room.slot.release()
		}
		backoff.Sleep(ctx, wait)
	}
}

func anyCell(*cell) bool { return true }

// findRoom returns nil if ctx ends first. It never waits for a cell with a slot in hand, which other entries could use.
func (r *runner) findRoom(ctx context.Context) *room {
	slot := r.claim()
	for slot.acquire(ctx, inTurn) && ctx.Err() == nil {
		berth, changed := r.reserve(ctx, anyCell)
		if berth != nil {
			found := &room{slot, berth}
			r.board.mu.Lock()
			defer r.board.mu.Unlock()
			r.open = append(r.open, found)
			return found
		}
		slot.release()
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	slot.release()
	return nil
}

// closeRoom ends the swapping. GitLab may answer any of the open requests, so a job takes the best berth among them.
func (r *runner) closeRoom(mine *room, hasJob bool) {
	r.board.mu.Lock()
	defer r.board.mu.Unlock()
	at := slices.Index(r.open, mine)
	if at < 0 { // it was lent
		return
	}
	if r.open = slices.Delete(r.open, at, at+1); !hasJob {
		return
	}
	for _, other := range r.open {
		if slices.Contains(r.cells, other.berth.cell) && r.policy.compare(other.berth.cell, mine.berth.cell, func(t *tally) int { return t.jobs }) < 0 {
			mine.berth, other.berth = other.berth, mine.berth
		}
	}
	mine.berth.occupy()
}

// ask makes one request. A held request cannot turn into a job, so it lends its room to others.
func (r *runner) ask(room *room, pace *pacer) (gitlab.Answer, error) {
	if pace.holding {
		lent := make(chan struct{})
		timer := time.AfterFunc(lendAfter, func() {
			r.closeRoom(room, false)
			room.berth.lend()
			room.slot.release()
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
	r.board.mu.Lock()
	defer r.board.mu.Unlock()
	// Only time tells a hold from a slow answer, and that is too little to lend the last of a quota on.
	if answer.LongPolling && room.berth.reservation.Scarce() {
		answer.LongPolling, answer.Version = false, ""
	}
	return answer, err
}
