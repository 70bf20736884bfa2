package gitlab

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
)

// A proxy or firewall can answer in GitLab's place, with any status. Such an answer says nothing about a job or a token.

// isFromGitLab reports whether GitLab itself wrote the answer. Not all of its answers have the job's headers,
// but their bodies are the status as a number, or a JSON message that begins with it.
func isFromGitLab(response *http.Response, body []byte) bool {
	if response.Header.Get(jobStatusHeader) != "" || strings.HasPrefix(response.Header.Get("Range"), "0-") {
		return true
	}
	status := strconv.Itoa(response.StatusCode)
	if strings.Trim(string(body), "\" \r\n") == status {
		return true
	}
	var refusal struct {
		Message string `json:"message"`
		Error   string `json:"error"`
	}
	if json.Unmarshal(body, &refusal) != nil {
		return false
	}
	if refusal.Error == "insufficient_scope" || refusal.Error == "insufficient_granular_scope" { // an access token is refused in OAuth's form
		return true
	}
	return strings.HasPrefix(refusal.Message, status) || strings.HasPrefix(refusal.Error, status)
}

// requireFromGitLab turns an answer with a wanted status into an error if something else wrote it.
func requireFromGitLab(response *http.Response) error {
	answer := NewStatusError(response)
	if answer.FromGitLab {
		return nil
	}
	answer.Message = "the answer is not GitLab's"
	return answer
}

// Intercepted reports whether err is an answer that GitLab did not write.
func Intercepted(err error) bool {
	answer, ok := errors.AsType[*StatusError](err)
	return ok && !answer.FromGitLab
}

// Forbidden reports whether GitLab itself has refused the token.
func Forbidden(err error) bool { return StatusCode(err) == http.StatusForbidden && !Intercepted(err) }

// NotFound reports whether GitLab itself has said that there is no such thing.
func NotFound(err error) bool { return StatusCode(err) == http.StatusNotFound && !Intercepted(err) }
