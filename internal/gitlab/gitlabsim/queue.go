package gitlabsim

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
)

// Enqueue queues a job for the project's newest commit. It panics if the runner is not one of this server's.
func (s *Server) Enqueue(r Runner, spec Spec) *Job {
	s.mu.Lock()
	defer s.mu.Unlock()
	owner := s.runners[r.Token]
	if owner == nil {
		panic("gitlabsim: Enqueue for a runner that this server did not create")
	}
	spec.Name = cmp.Or(spec.Name, "job")
	spec.Project = cmp.Or(spec.Project, s.defaultProject)
	spec.Timeout = cmp.Or(spec.Timeout, 5*time.Minute)
	job := &Job{
		server:   s,
		runner:   owner,
		id:       s.lastID.Add(1),
		token:    "glcbt-" + rand.Text(),
		spec:     spec,
		pipeline: spec.Project.newest,
		done:     make(chan struct{}),
		record:   Snapshot{State: Pending, Queued: time.Now(), Artifacts: map[string][]byte{}},
	}
	s.jobs[job.token] = job
	owner.queue = append(owner.queue, job)
	for _, needed := range spec.Needs {
		needed.neededBy = append(needed.neededBy, job)
	}
	if job.readyLocked() {
		owner.changeQueueVersionLocked()
	}
	return job
}

// EndLongPolls ends every long poll now, as a change to its runner's queue does.
func (s *Server) EndLongPolls() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.runners {
		r.changeQueueVersionLocked()
	}
}

// Requests is the number of job requests that have arrived, including those that met an outage.
func (s *Server) Requests() int { return int(s.requests.Load()) }

// OpenRequests is the number of job requests that await their answer now.
func (s *Server) OpenRequests() int { return int(s.openRequests.Load()) }

func (s *Server) withCounting(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		s.openRequests.Add(1)
		defer s.openRequests.Add(-1)
		next(w, r)
	}
}

type jobRequest struct {
	gitlab.Identity
	LastUpdate string `json:"last_update"`
}

func (s *Server) requestJob(w http.ResponseWriter, r *http.Request) {
	if s.longPoll > 0 {
		w.Header().Set("Gitlab-Ci-Builds-Polling", "yes")
	}
	request, ok := readJSON[jobRequest](w, r)
	if !ok {
		return
	}
	if s.longPoll > 0 && s.holdLongPoll(r.Context(), request) {
		w.WriteHeader(http.StatusNoContent) // Workhorse's own answer: never a job, and never a version
		return
	}
	if job, payload := s.assign(w, request); job != nil {
		deliver(w, job.spec, payload)
	}
}

// holdLongPoll keeps a request with the current queue version open until that changes or the time is up, as Workhorse does.
func (s *Server) holdLongPoll(ctx context.Context, request jobRequest) (held bool) {
	s.mu.Lock()
	caller := s.runners[request.Token]
	if caller == nil || caller.version != request.LastUpdate {
		s.mu.Unlock()
		return false
	}
	queueChanged := caller.queueChanged.next()
	s.mu.Unlock()
	select {
	case <-queueChanged:
	case <-time.After(s.longPoll):
	case <-ctx.Done():
	case <-s.closing:
	}
	return true
}

// assign starts the next job, as Rails does, whether or not the caller is still there. If there is none, it writes the answer.
func (s *Server) assign(w http.ResponseWriter, request jobRequest) (*Job, *gitlab.Payload) {
	s.mu.Lock()
	defer s.mu.Unlock()
	caller := s.authenticateRunnerLocked(w, request.Token)
	if caller == nil {
		return nil, nil
	}
	s.noteManagerLocked(caller, request.Identity)
	if request.LastUpdate != caller.version {
		dropUnsupportedLocked(caller, request.Info.Features)
	}
	next := slices.IndexFunc(caller.queue, (*Job).readyLocked)
	if next < 0 || request.LastUpdate == caller.version {
		w.Header().Set("X-GitLab-Last-Update", caller.version)
		w.WriteHeader(http.StatusNoContent)
		return nil, nil
	}
	job := caller.queue[next]
	caller.queue = slices.Delete(caller.queue, next, next+1)
	job.record.State = gitlab.Running
	job.record.Accepted = time.Now()
	job.record.SystemID = request.SystemID
	job.record.Session = request.Session
	job.record.SessionFeature = request.Info.Features.Session
	job.record.TerminalFeature = request.Info.Features.Terminal
	return job, job.payloadLocked()
}

// dropUnsupportedLocked fails the next jobs for as long as they need a feature that the runner lacks. Rails leaves them to no other runner.
func dropUnsupportedLocked(caller *runner, features gitlab.Features) {
	for _, job := range caller.queue {
		if !job.readyLocked() {
			continue
		}
		if len(job.spec.Inputs) == 0 || features.JobInputs {
			return
		}
		job.endLocked(gitlab.Failed, gitlab.Unsupported)
	}
}

// deliver writes the payload. It runs without s.mu, so that the spec's functions may call the server.
func deliver(w http.ResponseWriter, spec Spec, payload *gitlab.Payload) {
	if spec.Edit != nil {
		spec.Edit(payload)
	}
	encoded, err := json.Marshal(payload)
	if err != nil {
		refuse(w, http.StatusInternalServerError, err.Error())
		return
	}
	if spec.Corrupt != nil {
		encoded = spec.Corrupt(encoded)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusCreated)
	_, _ = w.Write(encoded)
}
