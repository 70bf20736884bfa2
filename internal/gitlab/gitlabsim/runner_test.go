package gitlabsim_test

import (
	"net/http"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

func TestLegacyRunnerRegistersWorksAndIsDeleted(t *testing.T) {
	f := start(t, gitlabsim.Options{})
	registration := gitlab.Registration{Token: f.runner.Token, TagList: "a,b", Locked: true, Info: f.identity.Info}
	_, err := f.client.Register(t.Context(), registration)
	equal(t, gitlab.StatusCode(err), http.StatusForbidden)

	registration.Token = f.RegistrationToken()
	created, err := f.client.Register(t.Context(), registration)
	check(t, err)
	f.runner, f.identity.Token = gitlabsim.Runner{ID: created.ID, Token: created.Token}, created.Token
	equal(t, f.Registrations(), []gitlabsim.Registration{{Registration: registration, Runner: f.runner}})
	f.run(gitlabsim.Spec{})
	equal(t, f.HasRunner(created.Token), true)

	check(t, f.client.DeleteRunner(t.Context(), f.identity))
	equal(t, f.HasRunner(created.Token), false)
	equal(t, len(f.Managers()), 0)
	_, err = f.client.Verify(t.Context(), f.identity)
	equal(t, gitlab.StatusCode(err), http.StatusForbidden)
	_, err = f.client.RequestJob(f.identity, "")
	equal(t, gitlab.StatusCode(err), http.StatusForbidden)
}

func TestManagerIsRecordedAtFirstSightAndDeletedAlone(t *testing.T) {
	f := start(t, gitlabsim.Options{})
	verified, err := f.client.Verify(t.Context(), gitlab.Identity{Token: f.runner.Token})
	check(t, err)
	equal(t, verified, gitlab.Runner{ID: f.runner.ID, Token: f.runner.Token})
	f.ask("")
	f.ask("")
	legacy := gitlabsim.Manager{RunnerID: f.runner.ID, SystemID: "<legacy>"}
	equal(t, f.Managers(), []gitlabsim.Manager{legacy, {RunnerID: f.runner.ID, SystemID: f.identity.SystemID, Info: f.identity.Info}})

	check(t, f.client.DeleteManager(t.Context(), f.identity))
	equal(t, f.Managers(), []gitlabsim.Manager{legacy})
	equal(t, gitlab.StatusCode(f.client.DeleteManager(t.Context(), f.identity)), http.StatusNotFound)
	equal(t, gitlab.StatusCode(f.client.DeleteManager(t.Context(), gitlab.Identity{Token: f.runner.Token})), http.StatusBadRequest)
}
