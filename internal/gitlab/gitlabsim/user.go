package gitlabsim

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
)

// AccessToken is what a user's token allows. The user may manage every runner.
type AccessToken struct {
	Scopes []string
	// RunnerTokenLifetime is that of the runners created with it. 0 is for ever. Their tokens do not really expire.
	RunnerTokenLifetime time.Duration
}

// UserRunner is a runner that was created with an access token.
type UserRunner struct {
	Runner
	gitlab.NewRunner
	lifetime time.Duration
}

// AddAccessToken returns a new token.
func (s *Server) AddAccessToken(rights AccessToken) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	token := "glpat-" + rand.Text()
	s.accessTokens[token] = rights
	return token
}

// AddExpiringRunner creates a runner as a user would, whose tokens each have that lifetime. They do not really expire.
func (s *Server) AddExpiringRunner(lifetime time.Duration) Runner {
	s.mu.Lock()
	defer s.mu.Unlock()
	added := s.runners[s.addRunnerLocked("glrt-").Token]
	added.owned = &UserRunner{Runner: added.Runner, lifetime: lifetime}
	added.tokenExpiresAt = new(time.Now().Add(lifetime))
	return added.Runner
}

// UserRunners returns those that have not been deleted, by id.
func (s *Server) UserRunners() []UserRunner {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []UserRunner
	for _, r := range s.runners {
		if r.owned != nil && !r.revoked {
			all = append(all, *r.owned)
		}
	}
	slices.SortFunc(all, func(a, b UserRunner) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

func (s *Server) userRoutes() map[string]http.HandlerFunc {
	return map[string]http.HandlerFunc{
		"POST /api/v4/user/runners":                            s.asUser("create_runner", s.createRunner),
		"GET /api/v4/runners/all":                              s.asUser("read_api", s.listRunners),
		"GET /api/v4/projects/{owner}/runners":                 s.asUser("read_api", s.listRunners),
		"GET /api/v4/groups/{owner}/runners":                   s.asUser("read_api", s.listRunners),
		"GET /api/v4/runners/{id}":                             s.onRunner(showRunner),
		"PUT /api/v4/runners/{id}":                             s.onRunner(updateRunner),
		"DELETE /api/v4/runners/{id}":                          s.onRunner(s.removeRunner),
		"POST /api/v4/runners/{id}/reset_authentication_token": s.onRunner(s.resetToken),
		"POST /api/v4/runners/reset_authentication_token": func(w http.ResponseWriter, r *http.Request) {
			s.asRunner(w, r, func(caller *runner, _ gitlab.Identity) { s.resetToken(w, r, caller) })
		},
	}
}

// asUser calls handle, under s.mu, if the access token has that scope or api.
func (s *Server) asUser(scope string, handle func(http.ResponseWriter, *http.Request, AccessToken)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		rights, known := s.accessTokens[r.Header.Get("PRIVATE-TOKEN")]
		switch {
		case !known:
			refuse(w, http.StatusUnauthorized, "")
		case !slices.Contains(rights.Scopes, scope) && !slices.Contains(rights.Scopes, "api"):
			writeJSON(w, http.StatusForbidden, struct { // OAuth's form, with no status in it
				Error string `json:"error"`
			}{"insufficient_scope"})
		default:
			handle(w, r, rights)
		}
	}
}

func (s *Server) onRunner(handle func(http.ResponseWriter, *http.Request, *runner)) http.HandlerFunc {
	return s.asUser("manage_runner", func(w http.ResponseWriter, r *http.Request, _ AccessToken) {
		for _, found := range s.runners {
			if found.owned != nil && !found.revoked && strconv.FormatInt(found.ID, 10) == r.PathValue("id") {
				handle(w, r, found)
				return
			}
		}
		refuse(w, http.StatusNotFound, "Runner Not Found")
	})
}

func (s *Server) createRunner(w http.ResponseWriter, r *http.Request, rights AccessToken) {
	body, ok := readJSON[gitlab.NewRunner](w, r)
	if !ok {
		return
	}
	if !body.RunUntagged && len(body.Tags) == 0 {
		refuse(w, http.StatusBadRequest, "Tags list can not be empty when runner is not allowed to pick untagged jobs")
		return
	}
	added := s.runners[s.addRunnerLocked("glrt-").Token]
	added.owned = &UserRunner{Runner: added.Runner, NewRunner: body, lifetime: rights.RunnerTokenLifetime}
	writeToken(w, added)
}

func writeToken(w http.ResponseWriter, r *runner) {
	if r.owned != nil && r.owned.lifetime > 0 {
		r.tokenExpiresAt = new(time.Now().Add(r.owned.lifetime))
	}
	writeJSON(w, http.StatusCreated, runnerRecord{r.Runner, r.tokenExpiresAt})
}

// listRunners lists the runners that have never been in contact, on one page. It knows no other status.
func (s *Server) listRunners(w http.ResponseWriter, r *http.Request, _ AccessToken) {
	listed := []Runner{}
	for _, each := range s.runners {
		if each.owned == nil || each.revoked || slices.ContainsFunc(s.managers, func(m Manager) bool { return m.RunnerID == each.ID }) {
			continue
		}
		owner := strconv.FormatInt(each.owned.GroupID+each.owned.ProjectID, 10)
		if each.owned.Type == r.FormValue("type") && owner == cmp.Or(r.PathValue("owner"), "0") {
			listed = append(listed, Runner{ID: each.ID})
		}
	}
	writeJSON(w, http.StatusOK, listed)
}

func showRunner(w http.ResponseWriter, _ *http.Request, found *runner) {
	writeJSON(w, http.StatusOK, found.owned.RunnerSettings)
}

func updateRunner(w http.ResponseWriter, r *http.Request, found *runner) {
	if settings, ok := readJSON[gitlab.RunnerSettings](w, r); ok {
		found.owned.RunnerSettings = settings
		showRunner(w, r, found)
	}
}

func (s *Server) removeRunner(w http.ResponseWriter, _ *http.Request, found *runner) {
	s.revokeLocked(found)
	w.WriteHeader(http.StatusNoContent)
}

func (s *Server) resetToken(w http.ResponseWriter, _ *http.Request, found *runner) {
	delete(s.runners, found.Token)
	found.Token = "glrt-" + rand.Text()
	s.runners[found.Token] = found
	if found.owned != nil {
		found.owned.Runner = found.Runner
	}
	found.changeQueueVersionLocked()
	writeToken(w, found)
}
