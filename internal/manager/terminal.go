package manager

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/jobexec"
	"github.com/berth-ci/berth/internal/session"
)

// hasTerminals reports whether a job would have a web terminal, whichever cell it went to.
func (r *runner) hasTerminals() bool {
	if r.manager.options.Sessions == nil || r.SessionTimeout == 0 || r.sessionRefusals.isPaused(time.Now()) {
		return false
	}
	r.limiter.mu.Lock()
	defer r.limiter.mu.Unlock()
	return !slices.ContainsFunc(r.cells, func(c *cell) bool { return !executor.MayExec(c.executor) })
}

// openSession returns the session that a job came with, or nil.
func (r *runner) openSession(answer gitlab.Answer) *session.Session {
	if answer.Session == nil {
		return nil
	}
	return r.manager.options.Sessions.Open(answer.Session, r.log.With("job", answer.Job.ID))
}

// updateSession starts or closes the job's session, if it has one, for the state that the job has just entered.
func (j *managedJob) updateSession() {
	if j.session == nil {
		return
	}
	switch j.state {
	case jobRunning:
		if placement, ok := j.placement.(executor.TerminalPlacement); ok {
			j.session.Start(shellOf(placement.Terminal()))
		}
	case jobEnded, jobReported, jobRemoved:
		j.session.Close(session.ErrJobEnded)
	case jobOwnershipLost, jobHandedOver:
		j.session.Close(session.ErrManagerStopped)
	case jobOrphaned, jobAccepted, jobAssigned, jobPlanned, jobPlaced, jobNeverRan:
	}
}

// shellOf returns a session's shell. It asks for no TTY, which the agent makes, and ignores the exit code, since the agent prints its own errors.
func shellOf(terminal executor.Terminal) session.Shell {
	return func(ctx context.Context, input io.Reader, output io.Writer) error {
		_, err := terminal.Exec(ctx, jobexec.Command{Argv: terminal.Argv, Stdin: input, Stdout: output, Stderr: output})
		return err
	}
}

const (
	// maxSessionRefusals is how many conflicts show that GitLab refuses a session, if it has never assigned a job with one.
	maxSessionRefusals = 10
	// maxSessionRefusalsOnceAccepted is how many in a row show that it has begun to, as when its settings or the address's DNS record change.
	maxSessionRefusalsOnceAccepted = 100
	// sessionRefusalPause is how long no session is offered then.
	sessionRefusalPause = 15 * time.Minute
)

// sessionRefusals keeps a runner taking jobs when GitLab does not allow its session's address, such as a private one.
// GitLab then assigns no job, and answers as if another runner had won it.
type sessionRefusals struct {
	mu sync.Mutex
	// accepted is true once a job has come with a session, since the last pause.
	accepted    bool
	conflicts   int
	pausedUntil time.Time
}

// record notes the answer to a request that offered a session.
func (s *sessionRefusals) record(answer gitlab.Answer, now time.Time, log *slog.Logger) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if answer.Job != nil {
		s.accepted = true
		s.conflicts = 0
	}
	if !answer.Contended {
		return
	}
	s.conflicts++
	limit := maxSessionRefusals
	if s.accepted {
		limit = maxSessionRefusalsOnceAccepted
	}
	if s.conflicts == limit {
		s.accepted = false
		s.conflicts = 0
		s.pausedUntil = now.Add(sessionRefusalPause)
		log.Warn("Taking jobs without a web terminal, since GitLab assigns none with one. "+
			"advertise_address must be public, unless GitLab allows requests to the local network", "for", sessionRefusalPause)
	}
}

func (s *sessionRefusals) isPaused(now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return now.Before(s.pausedUntil)
}
