package gitlab_test

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

func TestAnAccessTokenCreatesUpdatesResetsAndDeletesARunner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client := simulateInMemory(t, gitlabsim.Options{})
		account := client.As(server.AddAccessToken(gitlabsim.AccessToken{Scopes: []string{"api"}, RunnerTokenLifetime: time.Hour}))
		created, err := account.CreateRunner(t.Context(), gitlab.NewRunner{
			RunnerScope:    gitlab.RunnerScope{Type: "instance_type"},
			RunnerSettings: gitlab.RunnerSettings{Tags: []string{"linux"}},
		})
		check(t, err)
		equal(t, time.Until(created.TokenExpiresAt), time.Hour)

		settings := gitlab.RunnerSettings{Description: "edited", RunUntagged: true}
		check(t, account.UpdateRunner(t.Context(), created.ID, settings))
		equal(t, server.UserRunners()[0].RunnerSettings, settings)

		byID, err := account.ResetToken(t.Context(), created.ID)
		check(t, err)
		byToken, err := client.ResetToken(t.Context(), gitlab.Identity{Token: byID.Token})
		check(t, err)
		equal(t, []bool{server.HasRunner(created.Token), server.HasRunner(byID.Token), server.HasRunner(byToken.Token)}, []bool{false, false, true})

		check(t, account.DeleteRunner(t.Context(), created.ID))
		equal(t, gitlab.NotFound(account.DeleteRunner(t.Context(), created.ID)), true)
	})
}

func TestOnlyMarkedRunnersOfTheScopeThatWereNeverInContactAreUnused(t *testing.T) {
	for _, scope := range []gitlab.RunnerScope{{Type: "instance_type"}, {Type: "group_type", GroupID: 7}, {Type: "project_type", ProjectID: 7}} {
		synctest.Test(t, func(t *testing.T) {
			server, client := simulateInMemory(t, gitlabsim.Options{})
			account := client.As(server.AddAccessToken(gitlabsim.AccessToken{Scopes: []string{"api"}}))
			create := func(scope gitlab.RunnerScope, note string) gitlab.Runner {
				runner, err := account.CreateRunner(t.Context(), gitlab.NewRunner{
					RunnerScope:    scope,
					RunnerSettings: gitlab.RunnerSettings{RunUntagged: true, MaintenanceNote: note},
				})
				check(t, err)
				return runner
			}
			unused := create(scope, "has the mark")
			create(scope, "another note")
			create(gitlab.RunnerScope{Type: "group_type", GroupID: 8}, "has the mark")
			_, err := client.Verify(t.Context(), gitlab.Identity{Token: create(scope, "has the mark").Token})
			check(t, err)

			found, err := account.FindUnused(t.Context(), scope, "mark")
			check(t, err)
			equal(t, found, []int64{unused.ID})
		})
	}
}

func TestCreatingARunnerFailsWithTheCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client := simulateInMemory(t, gitlabsim.Options{})
		withScope := func(scope string) gitlab.Account {
			return client.As(server.AddAccessToken(gitlabsim.AccessToken{Scopes: []string{scope}}))
		}
		for want, account := range map[string]gitlab.Account{
			"401 Unauthorized":           client.As("glpat-SECRET"),
			"insufficient_scope":         withScope("read_api"),
			"Tags list can not be empty": withScope("create_runner"),
			"the answer is not GitLab's": stubInMemory(t, answer(http.StatusCreated, nil, "{}")).As("glpat-SECRET"),
			"201 Created, but":           stubInMemory(t, answer(http.StatusCreated, nil, "<html>")).As("glpat-SECRET"),
		} {
			_, err := account.CreateRunner(t.Context(), gitlab.NewRunner{})
			wantError(t, err, want)
		}
	})
}
