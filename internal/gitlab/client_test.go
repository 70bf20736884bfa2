package gitlab_test

import (
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

func TestBaseURL(t *testing.T) {
	for address, want := range map[string]string{
		"https://example.com":            "https://example.com",
		"\thttps://example.com//\n":      "https://example.com",
		"https://example.com/ci/":        "https://example.com",
		"https://example.com/?":          "https://example.com",
		"https://example.com/ci-tools":   "https://example.com/ci-tools",
		"http://ci":                      "http://ci",
		"HTTP://[::1]:8080/git/ci?a=b#c": "http://[::1]:8080/git",
	} {
		got, err := gitlab.BaseURL(address)
		check(t, err)
		equal(t, got, want)
	}
	for _, bad := range []string{
		"", "example.com", "https://", "ssh://git:SECRET@example.com", "user:SECRET@example.com", "example.com?token=SECRET",
		"https://user:SECRET?SECRET@example.com", "example.com?mail=a@example.com&token=SECRET",
	} {
		_, err := gitlab.BaseURL(bad)
		wantError(t, err, "is not an address such as")
	}
}

func TestShortToken(t *testing.T) {
	for token, want := range map[string]string{
		"glrt-abcdefghijkl": "abcdefghi", "glrt-t1_abcdefghijkl": "abcdefghi", "t3_abcdefghijkl": "abcdefghi",
		"glrtr-abcdefghijkl": "abcdefghi", "abcdefghijkl": "abcdefghi", "glrt-abc": "abc", "": "",
		"glrtr-t1_abcdefghijkl": "t1_abcdef",
	} {
		equal(t, gitlab.ShortToken(token), want)
	}
}

func TestCallsIdentifyThemselves(t *testing.T) {
	requests := make(chan *http.Request, 1)
	address := serve(t, func(_ http.ResponseWriter, r *http.Request) { requests <- r })
	_, err := connect(t, gitlab.Endpoint{URL: address + "/git/"}).Verify(t.Context(), identity)
	check(t, err)
	request := <-requests
	equal(t, request.URL.Path, "/git/api/v4/runners/verify")
	for name, pattern := range map[string]string{
		"User-Agent": `^gitlab-runner berth/`, "X-Request-Id": `^[0-9a-f]{32}$`, "Runner-Token": `^glrt-SECRET$`, "Content-Type": `^application/json$`,
	} {
		if got := request.Header.Get(name); !regexp.MustCompile(pattern).MatchString(got) {
			t.Errorf("%s is %q, want %s", name, got, pattern)
		}
	}
}

func TestVerifyReadsEveryGenerationsAnswer(t *testing.T) {
	for body, want := range map[string]gitlab.Runner{
		`200`: {}, `"200"`: {}, `{"id":7,"token_expires_at":null}`: {ID: 7},
		`{"id":7,"token_expires_at":"2030-01-02T00:00:00.000Z"}`: {ID: 7, TokenExpiresAt: time.Date(2030, 1, 2, 0, 0, 0, 0, time.UTC)},
	} {
		got, err := stub(t, answer(http.StatusOK, nil, body)).Verify(t.Context(), identity)
		check(t, err)
		equal(t, got, want)
	}
	_, err := stub(t, answer(http.StatusOK, nil, "<html>Sign in</html>")).Verify(t.Context(), identity)
	wantError(t, err, "check the URL")
}

func redirect(code int, location string) http.HandlerFunc {
	return answer(code, http.Header{"Location": {location}}, "")
}

func TestUploadFollowsA307WithItsBodyAndToken(t *testing.T) {
	server := simulate(t, gitlabsim.Options{})
	job, _, err := take(server, connect(t, gitlab.Endpoint{URL: server.URL()}), gitlabsim.Spec{})
	check(t, err)
	front := stub(t, func(w http.ResponseWriter, r *http.Request) {
		equal(t, r.URL.RawQuery, "artifact_format=zip&artifact_type=archive&expire_in=1+week")
		_, _ = io.Copy(io.Discard, r.Body)
		redirect(http.StatusTemporaryRedirect, server.URL()+r.RequestURI)(w, r)
	})
	content := strings.Repeat("0123456789", 100_000)
	check(t, front.Job(job.ID(), job.Token()).UploadArtifact(t.Context(), archive(content)))
	equal(t, string(job.Snapshot().Artifacts["archive"]) == content, true)
}

func TestDownloadKeepsTheTokenFromOtherHosts(t *testing.T) {
	echoToken := func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "token="+r.Header.Get("Job-Token"))
	}
	for location, want := range map[string]string{"/stored": "token=" + jobToken, serve(t, echoToken) + "/stored?sig=1": "token="} {
		client := stub(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/stored" {
				echoToken(w, r)
				return
			}
			equal(t, r.URL.RawQuery, "direct_download=true")
			redirect(http.StatusFound, location)(w, r)
		})
		var got strings.Builder
		check(t, downloadArtifacts(t, client.Job(1, jobToken), &got, true))
		equal(t, got.String(), want)
	}
}

func TestRedirectNeverTakesATokenOutOfTLS(t *testing.T) {
	var leaked atomic.Bool
	plain := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		leaked.CompareAndSwap(false, r.Method != http.MethodGet || r.Header.Get("Job-Token") != "")
	})
	authority := issue(t, nil)
	server := simulate(t, gitlabsim.Options{
		TLS: serverTLS(t, authority),
		Wrap: func(http.Handler) http.Handler {
			return redirect(http.StatusTemporaryRedirect, "http://"+hiddenHost+"/moved")
		},
	})
	client := connect(t, gitlab.Endpoint{URL: "https://" + hiddenHost, CA: authority.certPEM, Proxy: gitlab.Proxy{HTTP: plain, HTTPS: proxyTo(t, server)}})

	_, err := client.Verify(t.Context(), identity)
	wantError(t, err, "redirected to http://"+hiddenHost)
	wantError(t, client.Job(1, jobToken).UploadArtifact(t.Context(), archive("")), "redirected to http://"+hiddenHost)
	check(t, downloadArtifacts(t, client.Job(1, jobToken), io.Discard, true))
	equal(t, leaked.Load(), false)
}

func TestRedirectIsReported(t *testing.T) {
	for name, code := range map[string]int{"if it would turn a POST into a GET": http.StatusFound, "if it loops": http.StatusTemporaryRedirect} {
		t.Run(name, func(t *testing.T) {
			_, err := stub(t, redirect(code, "/sign_in?state=SECRET")).RequestJob(identity, "")
			wantError(t, err, "redirected to /sign_in")
			equal(t, gitlab.StatusCode(err), code)
		})
	}
}
