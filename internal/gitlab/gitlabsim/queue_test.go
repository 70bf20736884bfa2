package gitlabsim_test

import (
	"context"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

// askInBackground makes a job request, and checks that the server holds it. It needs the fake clock.
func (f *fixture) askInBackground(version string) <-chan gitlab.Answer {
	f.t.Helper()
	answered := make(chan gitlab.Answer, 1)
	go func() {
		answer, err := f.client.RequestJob(f.identity, version)
		if err != nil {
			f.t.Error(err)
		}
		answered <- answer
	}()
	stillOpen(f.t, answered)
	equal(f.t, f.OpenRequests(), 1)
	return answered
}

func stillOpen(t *testing.T, answered <-chan gitlab.Answer) {
	t.Helper()
	select {
	case answer := <-answered:
		t.Fatalf("the request was not held: %+v", answer)
	case <-time.After(time.Minute):
	}
}

func TestHeldRequestEndsWithAQueueChangeAndBringsNoJob(t *testing.T) {
	inMemory(t, gitlabsim.Options{LongPoll: time.Hour}, func(t *testing.T, f *fixture) {
		version := f.ask("").Version
		held := f.askInBackground(version)
		f.Enqueue(f.AddRunner(), gitlabsim.Spec{})
		stillOpen(t, held)

		job := f.Enqueue(f.runner, gitlabsim.Spec{})
		equal(t, <-held, gitlab.Answer{LongPolling: true})
		equal(t, job.Snapshot().State, gitlabsim.Pending)

		answer := f.ask(version)
		equal(t, answer.Job.ID, job.ID())
		equal(t, answer.Version, "")
		equal(t, job.Snapshot().State, gitlab.Running)
		equal(t, job.Snapshot().SystemID, f.identity.SystemID)
		if next := f.ask(version); next.Job != nil || next.Version == "" || next.Version == version {
			t.Errorf("got %+v, want no job and a new version", next)
		}
		equal(t, f.Requests(), 4)
		equal(t, f.OpenRequests(), 0)
	})
}

func TestHoldEndsWithoutAVersion(t *testing.T) {
	for name, end := range map[string]func(*fixture){
		"when the queue changes":     (*fixture).EndLongPolls,
		"when the server closes":     (*fixture).Close,
		"when the runner is revoked": func(f *fixture) { f.RevokeRunner(f.runner.Token) },
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, gitlabsim.Options{LongPoll: time.Hour}, func(t *testing.T, f *fixture) {
				held := f.askInBackground(f.ask("").Version)
				end(f)
				equal(t, <-held, gitlab.Answer{LongPolling: true})
			})
		})
	}
	t.Run("when its time is up", func(t *testing.T) {
		inMemory(t, gitlabsim.Options{LongPoll: time.Millisecond}, func(t *testing.T, f *fixture) {
			equal(t, f.ask(f.ask("").Version), gitlab.Answer{LongPolling: true})
		})
	})
}

func TestWithoutLongPollingRailsAnswersAtOnce(t *testing.T) {
	f := start(t, gitlabsim.Options{})
	version := f.ask("").Version
	equal(t, f.ask(version), gitlab.Answer{Version: version})
}

func TestOversizedJobRequestIsRefused(t *testing.T) {
	inMemory(t, gitlabsim.Options{}, func(t *testing.T, f *fixture) {
		_, err := f.client.RequestJob(f.identity, strings.Repeat("x", 33<<10))
		equal(t, gitlab.StatusCode(err), http.StatusRequestEntityTooLarge)
	})
}

func TestJobWaitsForItsNeedsAndGetsTheirArchives(t *testing.T) {
	f := start(t, gitlabsim.Options{})
	build, _, calls := f.run(gitlabsim.Spec{Name: "build"})
	job := f.Enqueue(f.runner, gitlabsim.Spec{Needs: []*gitlabsim.Job{build}})
	early := f.ask("")
	equal(t, early.Job, nil)
	check(t, upload(t, calls, "archive", "zipped"))
	check(t, calls.Finish(t.Context(), gitlab.Update{State: gitlab.Success}))

	equal(t, f.ask(early.Version).Job.Dependencies, []gitlab.Dependency{{
		ID: build.ID(), Name: "build", Token: job.Token(), ArtifactsFile: gitlab.ArtifactsFile{Filename: "artifacts.zip", Size: 6},
	}})
	var archive strings.Builder
	check(t, downloadArtifacts(t, f.client.Job(build.ID(), job.Token()), &archive, true))
	equal(t, archive.String(), "zipped")
	equal(t, gitlab.StatusCode(downloadArtifacts(t, calls, &archive, true)), http.StatusUnauthorized)
	equal(t, gitlab.StatusCode(downloadArtifacts(t, f.client.Job(job.ID(), job.Token()), &archive, true)), http.StatusNotFound)
}

func TestPayloadFollowsTheSpec(t *testing.T) {
	f := start(t, gitlabsim.Options{Advertise: "gitlab.invalid:8080"})
	own := gitlab.Variable{Key: "CI", Value: "overridden"}
	job, payload, _ := f.run(gitlabsim.Spec{
		Script: []string{"make"}, AfterScript: []string{"ls"}, Variables: []gitlab.Variable{own}, Image: "alpine",
		Artifacts: []gitlab.Artifact{{Paths: []string{"out"}}}, Cache: []gitlab.Cache{{Key: "k"}},
		Edit: func(p *gitlab.Payload) { p.Image.Name += ":3" },
	})
	equal(t, payload.Steps, []gitlab.Step{{Name: "script", Script: []string{"make"}}, {Name: "after_script", Script: []string{"ls"}}})
	equal(t, payload.Artifacts, []gitlab.Artifact{{Paths: []string{"out"}, Type: "archive", Format: "zip"}})
	equal(t, payload.Cache, []gitlab.Cache{{Key: "k", Policy: "pull-push", When: gitlab.OnSuccess}})
	equal(t, payload.Image.Name, "alpine:3")
	equal(t, payload.RunnerInfo.Timeout, 300)
	equal(t, payload.GitInfo.RepoURL, "http://gitlab-ci-token:"+job.Token()+"@gitlab.invalid:8080/drill/app.git")
	equal(t, payload.Variables[len(payload.Variables)-1], own)
	for _, want := range []gitlab.Variable{
		{Key: "CI_JOB_TOKEN", Value: job.Token(), Masked: true},
		{Key: "CI_SERVER_URL", Value: "http://gitlab.invalid:8080", Public: true},
		{Key: "CI_COMMIT_SHA", Value: f.DefaultProject().SHA, Public: true},
	} {
		if !slices.Contains(payload.Variables, want) {
			t.Errorf("the payload lacks %+v", want)
		}
	}
}

func TestAdvertisedHostGetsTheListenersPort(t *testing.T) {
	for advertise, host := range map[string]string{"": "127.0.0.1", "sim.invalid": "sim.invalid", "::1": "[::1]", "[::1]": "[::1]"} {
		f := start(t, gitlabsim.Options{Advertise: advertise})
		local, err := url.Parse(f.LocalURL())
		check(t, err)
		equal(t, f.URL(), "http://"+host+":"+local.Port())
	}
}

func TestNothingIsLeftOnDisk(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	start(t, gitlabsim.Options{}).Close()
	for _, bad := range []string{"http://sim.invalid", "sim.invalid/path", ":80", "sim.invalid:99999", "a b"} {
		_, err := gitlabsim.Start(gitlabsim.Options{Advertise: bad})
		wantError(t, err, "not a host or host:port")
	}
	t.Setenv("PATH", temp)
	_, err := gitlabsim.Start(gitlabsim.Options{})
	wantError(t, err, "cannot run git")
	left, err := os.ReadDir(temp)
	check(t, err)
	equal(t, len(left), 0)
}

func TestOutageKeepsCallsFromTakingEffect(t *testing.T) {
	inMemory(t, gitlabsim.Options{}, func(t *testing.T, f *fixture) {
		job, _, calls := f.run(gitlabsim.Spec{})
		for outage, want := range map[gitlabsim.Outage]string{
			gitlabsim.BadGateway: "502 Bad Gateway", gitlabsim.Throttled: "429 Too Many Requests", gitlabsim.Hang: "no answer in time",
		} {
			f.SetOutage(outage)
			_, err := calls.Update(t.Context(), gitlab.Update{State: gitlab.Success})
			wantError(t, err, want)
			equal(t, job.Snapshot().State, gitlab.Running)
		}
	})
}

func TestHungRequestIsServedWhenTheOutageEnds(t *testing.T) {
	inMemory(t, gitlabsim.Options{}, func(t *testing.T, f *fixture) {
		job := f.Enqueue(f.runner, gitlabsim.Spec{})
		f.SetOutage(gitlabsim.Hang)
		hung := f.askInBackground("")
		f.SetOutage(gitlabsim.None)
		equal(t, (<-hung).Job.ID, job.ID())
	})
}

func TestRequestIsNoLongerOpenOnceItsClientLeaves(t *testing.T) {
	for _, outage := range []gitlabsim.Outage{gitlabsim.None, gitlabsim.Hang} {
		inMemory(t, gitlabsim.Options{LongPoll: time.Hour}, func(t *testing.T, f *fixture) {
			body := `{"token":"` + f.runner.Token + `","last_update":"` + f.ask("").Version + `"}`
			f.SetOutage(outage)
			ctx, leave := context.WithCancel(t.Context())
			request, err := http.NewRequestWithContext(ctx, http.MethodPost, f.LocalURL()+"/api/v4/jobs/request", strings.NewReader(body))
			check(t, err)
			client := &http.Client{Transport: &http.Transport{DialContext: f.DialContext}}
			go func() {
				if response, err := client.Do(request); err == nil {
					response.Body.Close()
				}
			}()
			synctest.Wait()
			equal(t, f.OpenRequests(), 1)
			leave()
			synctest.Wait()
			equal(t, f.OpenRequests(), 0)
		})
	}
}
