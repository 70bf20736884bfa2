package gitlab_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

func TestReasonFallsBackOnAnOldServer(t *testing.T) {
	for reason, fallback := range map[gitlab.FailureReason]gitlab.FailureReason{
		gitlab.ScriptFailure: gitlab.ScriptFailure, gitlab.SystemFailure: gitlab.SystemFailure, gitlab.ExecutionTimeout: gitlab.ExecutionTimeout,
		gitlab.ConfigurationError: gitlab.ScriptFailure, gitlab.DependencyFailure: gitlab.SystemFailure, gitlab.ImagePullFailure: gitlab.SystemFailure,
		gitlab.Unsupported: gitlab.ScriptFailure,
	} {
		equal(t, reason.OrFallback(nil), fallback)
		equal(t, reason.OrFallback([]gitlab.FailureReason{reason}), reason)
	}
	equal(t, gitlab.Unsupported.OrFallback([]gitlab.FailureReason{gitlab.ConfigurationError}), gitlab.ConfigurationError)
}

// The simulator shares this package's types, so only a literal can show that the names on the wire are GitLab's.
func TestUpdateOnTheWire(t *testing.T) {
	for update, want := range map[gitlab.Update]string{
		{State: gitlab.Running}: `{"token":"t","state":"running"}`,
		{State: gitlab.Failed, FailureReason: gitlab.ScriptFailure, ExitCode: 2, Output: gitlab.Output{Checksum: "crc32:00000000"}}: `{"token":"t",` +
			`"state":"failed","failure_reason":"script_failure","exit_code":2,"output":{"checksum":"crc32:00000000","bytesize":0}}`,
	} {
		_, err := stub(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Job-Status", "running")
			body, _ := io.ReadAll(r.Body)
			equal(t, fmt.Sprintf("%s %s %s", r.Method, r.RequestURI, body), "PUT /api/v4/jobs/7 "+want)
		}).Job(7, "t").Update(t.Context(), update)
		check(t, err)
	}
}

func TestAppendSendsAnInclusiveRangeAndResumesFromA416(t *testing.T) {
	reply, err := stub(t, func(w http.ResponseWriter, r *http.Request) {
		equal(t, r.RequestURI+" "+r.Header.Get("Content-Range"), "/api/v4/jobs/7/trace?debug_trace=true 10-12")
		answer(http.StatusRequestedRangeNotSatisfiable, http.Header{"Range": {"0-4"}}, "")(w, r)
	}).Job(7, jobToken).AppendLog(t.Context(), 10, []byte("abc"), true)
	check(t, err)
	equal(t, reply.LogSize, 4)
}

func TestAppendDoesNotGuessASizeThatA416LeftOut(t *testing.T) {
	_, err := stub(t, answer(http.StatusRequestedRangeNotSatisfiable, nil, "")).Job(7, jobToken).AppendLog(t.Context(), 10, nil, false)
	wantError(t, err, "416")
}

func TestFinishAppliesTheStateOnce(t *testing.T) {
	for name, trouble := range map[string]func(*gitlabsim.Server){
		"after a 202":        func(s *gitlabsim.Server) { s.SetPendingFinals(1) },
		"after a 502":        func(s *gitlabsim.Server) { s.SetOutage(gitlabsim.BadGateway) },
		"after a 429":        func(s *gitlabsim.Server) { s.SetOutage(gitlabsim.Throttled) },
		"after a lost reply": func(s *gitlabsim.Server) { s.SetOutage(gitlabsim.LostReplies) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var (
					server *gitlabsim.Server
					client *gitlab.Client
					puts   atomic.Int32
				)
				server, client = simulateInMemory(t, gitlabsim.Options{Wrap: func(next http.Handler) http.Handler {
					return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
						if r.Method == http.MethodPut && puts.Add(1) == 2 {
							server.SetOutage(gitlabsim.None)
						}
						next.ServeHTTP(w, r)
					})
				}})
				job, _, err := take(server, client, gitlabsim.Spec{})
				check(t, err)
				trouble(server)
				final := gitlab.Update{State: gitlab.Success, Output: gitlab.Output{Checksum: "crc32:00000000"}}
				check(t, client.Job(job.ID(), job.Token()).Finish(t.Context(), final))
				equal(t, job.Snapshot().State, gitlab.Success)
				equal(t, job.Snapshot().FinalUpdates, 1)
				equal(t, puts.Load(), 2)
			})
		})
	}
}

func TestFinishFailsIfTheStateWasNeverApplied(t *testing.T) {
	final := gitlab.Update{State: gitlab.Success}
	for name, handler := range map[string]http.HandlerFunc{
		"refused":       answer(http.StatusBadRequest, nil, `{"message":"400 Bad request"}`),
		"pending":       answer(http.StatusAccepted, nil, "202"),
		"a proxy's 200": answer(http.StatusOK, nil, "<html>Sign in</html>"),
		"a proxy's 403": answer(http.StatusForbidden, nil, "<html>Blocked</html>"),
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
			defer cancel()
			if stubInMemory(t, handler).Job(1, jobToken).Finish(ctx, final) == nil {
				t.Errorf("%s: the state was reported as applied", name)
			}
		})
	}
}

func TestFinishGivesUpOnGitLabsRefusalsButNotOnAProxys(t *testing.T) {
	const refusals = 30
	for body, wantTries := range map[string]int32{`{"message":"400 Bad request"}`: 10, "<html>Blocked</html>": refusals + 1} {
		synctest.Test(t, func(t *testing.T) {
			var tries atomic.Int32
			client := stubInMemory(t, func(w http.ResponseWriter, r *http.Request) {
				if tries.Add(1) <= refusals {
					answer(http.StatusBadRequest, nil, body)(w, r)
					return
				}
				answer(http.StatusOK, nil, "200")(w, r)
			})
			err := client.Job(1, jobToken).Finish(t.Context(), gitlab.Update{State: gitlab.Success})
			equal(t, tries.Load(), wantTries)
			equal(t, err == nil, wantTries > refusals)
		})
	}
}

func TestAReasonThatBerthNeverGivesIsUnknown(t *testing.T) {
	equal(t, gitlab.ImagePullFailure.Known(), gitlab.ImagePullFailure)
	equal(t, gitlab.FailureReason("forged").Known(), gitlab.UnknownFailure)
}

func TestCallsAreObservedUnderGitLabRunnersNames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client := simulateInMemory(t, gitlabsim.Options{})
		var calls []gitlab.Call
		client.Observe(func(call gitlab.Call) { calls = append(calls, call) })

		_, err := client.Verify(t.Context(), identity)
		equal(t, gitlab.Forbidden(err), true)
		taken, _, err := take(server, client, gitlabsim.Spec{})
		check(t, err)
		job := client.Job(taken.ID(), taken.Token())
		_, err = job.AppendLog(t.Context(), 0, []byte("line\n"), false)
		check(t, err)
		server.SetOutage(gitlabsim.Hang)
		_, err = job.Update(t.Context(), gitlab.Update{State: gitlab.Running})
		equal(t, gitlab.Stalled(err), true)

		equal(t, calls, []gitlab.Call{
			{Endpoint: "verify_runner", Method: "post", Status: http.StatusForbidden},
			{Endpoint: "request_job", Method: "post", Status: http.StatusCreated},
			{Endpoint: "patch_trace", Method: "patch", Status: http.StatusAccepted},
			{Endpoint: "update_job", Method: "put", Took: 10 * time.Second},
		})
	})
}

func TestALostReplyMayHaveActedButARefusedConnectionHasNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client := simulateInMemory(t, gitlabsim.Options{})
		taken, _, err := take(server, client, gitlabsim.Spec{})
		check(t, err)
		mayHaveActed := func() bool {
			_, err := client.Job(taken.ID(), taken.Token()).Update(t.Context(), gitlab.Update{State: gitlab.Running})
			return gitlab.MayHaveActed(err)
		}
		server.SetOutage(gitlabsim.Throttled)
		equal(t, mayHaveActed(), false)
		server.SetOutage(gitlabsim.LostReplies)
		equal(t, mayHaveActed(), true)
		server.Close()
		equal(t, mayHaveActed(), false)
	})
}
