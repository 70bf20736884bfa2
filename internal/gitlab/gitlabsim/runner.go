package gitlabsim

import (
	"cmp"
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
)

// Runner is a runner as its config names it.
type Runner struct {
	ID    int64  `json:"id"`
	Token string `json:"token"`
}

// Manager is one installation that has used a runner's token.
type Manager struct {
	RunnerID int64
	SystemID string
	// Info is that of the first call: Rails takes most of an hour to store a change.
	Info gitlab.Info
}

// Registration is a legacy registration, and the runner that it created.
type Registration struct {
	gitlab.Registration
	Runner Runner
}

// runner is the server's record of a Runner.
type runner struct {
	Runner
	revoked      bool
	queue        []*Job
	version      string
	queueChanged broadcast
	// tokenExpiresAt is nil for a token that does not expire.
	tokenExpiresAt *time.Time
	// owned is nil unless the runner was created with an access token.
	owned *UserRunner
}

// changeQueueVersionLocked changes the queue's version, which ends the requests held for it.
func (r *runner) changeQueueVersionLocked() {
	r.version = rand.Text()
	r.queueChanged.notify()
}

// AddRunner creates a runner with a queue of its own.
func (s *Server) AddRunner() Runner {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.addRunnerLocked("glrt-")
}

func (s *Server) addRunnerLocked(tokenPrefix string) Runner {
	added := Runner{ID: largeID(), Token: tokenPrefix + rand.Text()}
	s.runners[added.Token] = &runner{Runner: added, version: rand.Text()}
	return added
}

// RevokeRunner deletes a runner and its managers, and ends its held requests. Its running jobs go on.
func (s *Server) RevokeRunner(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if found := s.runners[token]; found != nil {
		s.revokeLocked(found)
	}
}

func (s *Server) revokeLocked(r *runner) {
	r.revoked = true
	r.changeQueueVersionLocked()
	s.managers = slices.DeleteFunc(s.managers, func(m Manager) bool { return m.RunnerID == r.ID })
}

// HasRunner reports whether the token is that of a runner which has been neither revoked nor deleted.
func (s *Server) HasRunner(token string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := s.runners[token]
	return found != nil && !found.revoked
}

// RegistrationToken is the token that a legacy registration takes.
func (s *Server) RegistrationToken() string { return s.registrationToken }

// Registrations returns every legacy registration that succeeded, oldest first.
func (s *Server) Registrations() []Registration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.registrations)
}

// Managers returns the managers on record, oldest first.
func (s *Server) Managers() []Manager {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.managers)
}

// authenticateRunnerLocked returns the token's runner, or refuses the request and returns nil.
func (s *Server) authenticateRunnerLocked(w http.ResponseWriter, token string) *runner {
	found := s.runners[token]
	if found == nil || found.revoked {
		refuse(w, http.StatusForbidden, "")
		return nil
	}
	return found
}

// noteManagerLocked records a manager at first sight.
func (s *Server) noteManagerLocked(r *runner, identity gitlab.Identity) {
	systemID := cmp.Or(identity.SystemID, "<legacy>")
	if s.managerIndexLocked(r, systemID) < 0 {
		s.managers = append(s.managers, Manager{RunnerID: r.ID, SystemID: systemID, Info: identity.Info})
	}
}

func (s *Server) managerIndexLocked(r *runner, systemID string) int {
	return slices.IndexFunc(s.managers, func(m Manager) bool { return m.RunnerID == r.ID && m.SystemID == systemID })
}

// runnerRecord is the answer to a registration, a verification or a reset.
type runnerRecord struct {
	Runner
	TokenExpiresAt *time.Time `json:"token_expires_at"`
}

func (s *Server) register(w http.ResponseWriter, r *http.Request) {
	body, ok := readJSON[gitlab.Registration](w, r)
	switch {
	case !ok:
	case !slices.Contains([]string{"", "not_protected", "ref_protected"}, body.AccessLevel):
		refuse(w, http.StatusBadRequest, "access_level does not have a valid value")
	case subtle.ConstantTimeCompare([]byte(body.Token), []byte(s.registrationToken)) != 1:
		refuse(w, http.StatusForbidden, "invalid token supplied")
	default:
		s.mu.Lock()
		defer s.mu.Unlock()
		added := s.addRunnerLocked("glrtr-")
		s.registrations = append(s.registrations, Registration{Registration: body, Runner: added})
		writeJSON(w, http.StatusCreated, runnerRecord{Runner: added})
	}
}

// asRunner calls handle, under s.mu, if the body holds a runner's token.
func (s *Server) asRunner(w http.ResponseWriter, r *http.Request, handle func(*runner, gitlab.Identity)) {
	identity, ok := readJSON[gitlab.Identity](w, r)
	if !ok {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if caller := s.authenticateRunnerLocked(w, identity.Token); caller != nil {
		handle(caller, identity)
	}
}

func (s *Server) verify(w http.ResponseWriter, r *http.Request) {
	s.asRunner(w, r, func(caller *runner, identity gitlab.Identity) {
		s.noteManagerLocked(caller, identity)
		writeJSON(w, http.StatusOK, runnerRecord{caller.Runner, caller.tokenExpiresAt})
	})
}

func (s *Server) deleteRunner(w http.ResponseWriter, r *http.Request) {
	s.asRunner(w, r, func(caller *runner, _ gitlab.Identity) {
		s.revokeLocked(caller)
		w.WriteHeader(http.StatusNoContent)
	})
}

func (s *Server) deleteManager(w http.ResponseWriter, r *http.Request) {
	s.asRunner(w, r, func(caller *runner, identity gitlab.Identity) {
		switch index := s.managerIndexLocked(caller, identity.SystemID); {
		case identity.SystemID == "":
			refuse(w, http.StatusBadRequest, "system_id is missing")
		case index < 0:
			refuse(w, http.StatusNotFound, "no such runner manager")
		default:
			s.managers = slices.Delete(s.managers, index, index+1)
			w.WriteHeader(http.StatusNoContent)
		}
	})
}
