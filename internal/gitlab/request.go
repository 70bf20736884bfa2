package gitlab

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"
)

// The timeouts of job requests. They are far longer than a server works on a request or holds one, so no job can be lost to them.
const (
	unversionedPollTimeout = 3 * time.Minute
	longPollTimeout        = 10 * time.Minute
)

// Answer is GitLab's answer to a job request.
type Answer struct {
	// Job is nil if there was none. Otherwise it is already running, and must be run or failed.
	Job *Payload
	// RawJob is the JSON of Job. It is nil if that is unreadable or very large.
	RawJob []byte
	// Unreadable says why Job holds no more than its id and token.
	Unreadable error
	// RootCA is the authority that vouched for the server, in PEM. The agent's image may not know it.
	RootCA string
	// Session is the web terminal that GitLab has stored with Job, or nil.
	Session *Session
	// Version is the queue's version, if the answer gave one.
	Version string
	// LongPolling is true if the server may hold a request that carries the current Version. By default it says so and holds none.
	LongPolling bool
	// Contended is true if another runner won a race: jobs may be waiting.
	Contended bool
}

// RequestJob asks for one job. With the queue's current version the request may be held; with none it never is.
//
// It takes no context. GitLab assigns a job before it answers and cannot take it back, so hanging up can lose one.
func (c *Client) RequestJob(identity Identity, queueVersion string) (Answer, error) {
	timeout := longPollTimeout
	if queueVersion == "" {
		timeout = unversionedPollTimeout
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	body := struct {
		Identity
		LastUpdate string `json:"last_update,omitempty"`
	}{identity, queueVersion}
	response, err := c.sendJSON(ctx, http.MethodPost, "jobs/request", runnerTokenHeader, identity.Token, body,
		http.StatusCreated, http.StatusNoContent, http.StatusConflict)
	if StatusCode(err)/100 == 2 { // such as a proxy's login page
		return Answer{}, fmt.Errorf("%w, but %w", err, errNotGitLab)
	}
	if err != nil {
		return Answer{}, err
	}
	defer discard(response)
	if response.StatusCode == http.StatusConflict && isLabelledHTML(response) {
		return Answer{}, fmt.Errorf("%w, and %w", NewStatusError(response), errNotGitLab)
	}
	answer := Answer{
		Version:     response.Header.Get("X-GitLab-Last-Update"),
		LongPolling: response.Header.Get("Gitlab-Ci-Builds-Polling") == "yes",
		Contended:   response.StatusCode == http.StatusConflict,
	}
	if response.StatusCode != http.StatusCreated {
		return answer, nil
	}
	answer.RootCA = rootCA(response.TLS)
	answer.Session = identity.Session
	answer.Job, answer.RawJob, answer.Unreadable = readPayload(response.Body)
	if answer.Job.ID == 0 || answer.Job.Token == "" {
		if isLabelledHTML(response) {
			answer.Unreadable = errNotGitLab
		}
		return Answer{}, fmt.Errorf("POST %s: %s, but the answer names no job id and token, so a job may be lost (%v)",
			redact(response.Request.URL.String()), response.Status, answer.Unreadable) //nolint:errorlint // may be nil
	}
	if answer.Unreadable == nil {
		answer.Job.RequestID = requestID(response)
	}
	return answer, nil
}

const maxRequestIDLength = 256

var usableRequestID = regexp.MustCompile(`^[\w.:=-]+$`)

// requestID returns the id that the server gave a request, or else the one that it was sent with.
func requestID(response *http.Response) string {
	if id := response.Header.Get(requestIDHeader); len(id) <= maxRequestIDLength && usableRequestID.MatchString(id) {
		return id
	}
	return response.Request.Header.Get(requestIDHeader)
}

func isLabelledHTML(response *http.Response) bool {
	return strings.HasPrefix(response.Header.Get("Content-Type"), "text/html")
}

func rootCA(state *tls.ConnectionState) string {
	if state == nil || len(state.VerifiedChains) == 0 {
		return ""
	}
	chain := state.VerifiedChains[0]
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: chain[len(chain)-1].Raw}))
}
