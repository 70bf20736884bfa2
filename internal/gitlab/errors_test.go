package gitlab_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
)

func TestErrorGivesTheServersExplanation(t *testing.T) {
	for name, c := range map[string]struct{ body, want string }{
		"from a message":                {`{"message":"too late"}`, ": too late"},
		"from a map of fields":          {`{"message":{"tags":["is empty"]}}`, `: {"tags":["is empty"]}`},
		"from an error":                 {`{"error":"token is missing"}`, ": token is missing"},
		"from object storage":           {`<Error><Code>AccessDenied</Code><Signature>SECRET</Signature></Error>`, ": AccessDenied"},
		"from text, on one line":        {"try\r\n  later\n", ": try later"},
		"cut between characters":        {"a" + strings.Repeat("é", 50_000), ": a" + strings.Repeat("é", 249)},
		"unless it is a page of markup": {"<html>Oops</html>", ""},
		"unless it repeats the status":  {`{"message":"400 Bad Request"}`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			client := stub(t, answer(http.StatusBadRequest, nil, c.body))
			_, err := client.Verify(t.Context(), identity)
			equal(t, fmt.Sprint(err), "POST "+client.URL()+"/api/v4/runners/verify: 400 Bad Request"+c.want)
		})
	}
}

func TestRequestedWait(t *testing.T) {
	in := func(d time.Duration) []string { return []string{time.Now().Add(d).UTC().Format(http.TimeFormat)} }
	for name, c := range map[string]struct {
		header http.Header
		want   time.Duration
	}{
		"is read from seconds":           {http.Header{"Retry-After": {"600"}}, 10 * time.Minute},
		"is read from a date":            {http.Header{"Retry-After": in(time.Hour)}, time.Hour},
		"is read from the limit's reset": {http.Header{"Ratelimit-Resettime": in(time.Hour)}, time.Hour},
		"does not depend on our clock":   {http.Header{"Retry-After": {"600"}, "Ratelimit-Resettime": in(time.Hour)}, 10 * time.Minute},
		"is none for a past date":        {http.Header{"Retry-After": in(-time.Hour)}, 0},
		"is none for a negative number":  {http.Header{"Retry-After": {"-600"}}, 0},
		"is none for an absurd number":   {http.Header{"Retry-After": {"99999999999999999"}}, 0},
		"is none without a header":       {nil, 0},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := stub(t, answer(http.StatusTooManyRequests, c.header, "")).RequestJob(identity, "")
			throttled, ok := errors.AsType[backoff.Throttled](err)
			if !ok {
				t.Fatalf("got %v, want a throttled error", err)
			}
			equal(t, throttled.RetryAfter().Round(time.Minute), c.want)
		})
	}
}

func TestWhichStatusesAreWorthARepeat(t *testing.T) {
	type verdict struct{ Transient, Recoverable, Refused, Ended bool }
	passing := verdict{Transient: true, Recoverable: true}
	for code, want := range map[int]verdict{
		400: {Refused: true}, 413: {Refused: true}, 403: {Ended: true}, 404: {Recoverable: true},
		408: passing, 409: passing, 429: passing, 500: passing, 502: passing, 520: passing,
	} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			_, err := stub(t, answer(code, nil, fmt.Sprintf(`{"message":"%d"}`, code))).Job(1, jobToken).Update(t.Context(), gitlab.Update{State: gitlab.Running})
			equal(t, verdict{gitlab.Transient(err), gitlab.Recoverable(err), gitlab.Refused(err), gitlab.Ended(err)}, want)
		})
	}
}

func TestNoErrorShowsASecret(t *testing.T) {
	hangUp := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	const signed = "/object?signature=SECRET"
	for name, handler := range map[string]http.HandlerFunc{
		"when the connection drops":      hangUp,
		"when a signed address drops it": redirect(http.StatusTemporaryRedirect, serve(t, hangUp)+signed),
		"when a signed address refuses":  redirect(http.StatusTemporaryRedirect, serve(t, answer(http.StatusForbidden, nil, ""))+signed),
		"when a redirect is malformed":   redirect(http.StatusTemporaryRedirect, "/%zz"+signed),
		"when a proxy quotes the token": func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, "refused "+r.Header.Get("Job-Token")+r.Header.Get("Runner-Token"), http.StatusForbidden)
		},
	} {
		t.Run(name, func(t *testing.T) {
			address := serve(t, handler)
			client := connect(t, gitlab.Endpoint{URL: strings.Replace(address, "//", "//user:SECRET@", 1)})
			equal(t, client.URL(), address)
			job := client.Job(1, jobToken)
			for _, err := range []error{
				failure(client.Verify(t.Context(), identity)),
				failure(client.Register(t.Context(), gitlab.Registration{Token: identity.Token})),
				failure(client.RequestJob(identity, "")),
				client.DeleteRunner(t.Context(), identity),
				client.DeleteManager(t.Context(), identity),
				failure(job.Update(t.Context(), gitlab.Update{State: gitlab.Running})),
				failure(job.AppendLog(t.Context(), 0, nil, false)),
				job.UploadArtifact(t.Context(), archive("")),
				downloadArtifacts(t, job, io.Discard, true),
			} {
				wantError(t, err, "http://127.0.0.1:")
			}
		})
	}
}

func failure[T any](_ T, err error) error { return err }
