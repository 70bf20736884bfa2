package gitlab

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
)

const maxErrorBody = 16 << 10

// StatusError is an answer with an unwanted status.
type StatusError struct {
	Method string
	URL    string // without credentials or query
	Code   int
	// Message is the server's explanation, if it gave one.
	Message string
	// JobStatus is set on answers to job calls.
	JobStatus State
	// FromGitLab is false for the answer of a proxy, a firewall or object storage.
	FromGitLab bool
	wait       time.Duration
}

// NewStatusError describes the response, and reads the start of its body.
func NewStatusError(response *http.Response) *StatusError {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBody))
	message := errorMessage(withoutTokens(body, response.Request.Header))
	if location := response.Header.Get("Location"); location != "" {
		message = "redirected to " + redact(location)
	}
	return &StatusError{
		Method:     response.Request.Method,
		URL:        redact(response.Request.URL.String()),
		Code:       response.StatusCode,
		Message:    message,
		JobStatus:  State(response.Header.Get(jobStatusHeader)),
		FromGitLab: isFromGitLab(response, body),
		wait:       requestedWait(response.Header, time.Now()),
	}
}

func (e *StatusError) Error() string {
	status := strings.TrimSpace(fmt.Sprintf("%d %s", e.Code, http.StatusText(e.Code)))
	if e.Message != "" && e.Message != status {
		status += ": " + e.Message
	}
	return fmt.Sprintf("%s %s: %s", e.Method, e.URL, status)
}

// RetryAfter is the wait that the server asked for, or zero.
func (e *StatusError) RetryAfter() time.Duration { return e.wait }

// NetworkError is a request that got no whole answer. The server may still have acted on it.
type NetworkError struct {
	Method string
	URL    string // without credentials or query
	Err    error
}

// NewNetworkError wraps the error of a round trip, leaving out the query, where signatures are.
func NewNetworkError(request *http.Request, err error) *NetworkError {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = errNoAnswer
	} else if strings.HasPrefix(err.Error(), "failed to parse Location header") { // net/http quotes it whole
		err = errors.New("redirected to a malformed address")
	}
	return &NetworkError{Method: request.Method, URL: redact(request.URL.String()), Err: err}
}

var (
	errNoAnswer  = errors.New("no answer in time")
	errNotGitLab = errors.New("the answer is not GitLab's; check the URL")
)

func (e *NetworkError) Error() string { return fmt.Sprintf("%s %s: %v", e.Method, e.URL, e.Err) }
func (e *NetworkError) Unwrap() error { return e.Err }

// StatusCode returns the status that caused err, or 0 if no answer did.
func StatusCode(err error) int {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return status.Code
	}
	return 0
}

// Transient reports whether the same call may succeed later.
func Transient(err error) bool {
	if _, ok := errors.AsType[*NetworkError](err); ok {
		return true
	}
	code := StatusCode(err)
	return code >= 500 || code == http.StatusRequestTimeout || code == http.StatusConflict || code == http.StatusTooManyRequests
}

// MayHaveActed reports whether the server could have done what a failed call asked.
func MayHaveActed(err error) bool {
	if failure, ok := errors.AsType[*net.OpError](err); ok && (failure.Op == "dial" || failure.Op == "proxyconnect") {
		return false
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return false
	}
	code := StatusCode(err)
	return code == 0 || code >= http.StatusInternalServerError
}

// withoutTokens masks the request's tokens in an answer that quotes them.
func withoutTokens(body []byte, sent http.Header) []byte {
	const shortestToken = 8 // anything shorter is no secret, and may be part of a word
	for _, name := range []string{jobTokenHeader, runnerTokenHeader, accessTokenHeader} {
		if token := sent.Get(name); len(token) >= shortestToken {
			body = bytes.ReplaceAll(body, []byte(token), []byte("[MASKED]"))
		}
	}
	return body
}

// errorMessage extracts the message of a JSON or plain-text body. A proxy's page of markup says nothing useful.
func errorMessage(body []byte) string {
	var decoded struct {
		Message json.RawMessage `json:"message"`
		Error   string          `json:"error"`
	}
	text := string(body)
	if json.Unmarshal(body, &decoded) == nil {
		if json.Unmarshal(decoded.Message, &text) != nil {
			text = cmp.Or(string(decoded.Message), decoded.Error)
		}
	} else if _, code, found := strings.Cut(text, "<Code>"); found { // object storage
		text, _, _ = strings.Cut(code, "<")
	} else if strings.Contains(text, "<") {
		return ""
	}
	text = strings.Join(strings.Fields(text), " ")
	return strings.ToValidUTF8(text[:min(len(text), 500)], "")
}

// requestedWait returns how long the server asks the client to wait, or 0. It prefers the header that does not depend on our clock.
func requestedWait(header http.Header, now time.Time) time.Duration {
	if wait, ok := backoff.ParseRetryAfter(header.Get("Retry-After"), now); ok {
		return wait
	}
	if at, err := http.ParseTime(header.Get("RateLimit-ResetTime")); err == nil {
		return max(at.Sub(now), 0)
	}
	return 0
}

// redact drops the parts of an address that can hold a secret.
func redact(address string) string {
	address, _, _ = strings.Cut(address, "?")
	if at := strings.LastIndex(address, "@"); at >= 0 {
		scheme, _, found := strings.Cut(address[:at], "://")
		if !found {
			return address[at+1:]
		}
		return scheme + "://" + address[at+1:]
	}
	return address
}
