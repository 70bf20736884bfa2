package secrets

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/berth-ci/berth/internal/gitlab"
)

const (
	maxResponseSize = 4 << 20
	// maxTokenSize limits the token that is kept from each login, since the job may choose the server.
	maxTokenSize = 16 << 10
)

// newCloudClient follows no redirect. The clouds send none, and it would take a token elsewhere.
func newCloudClient(transport *http.Transport) *http.Client {
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// call is one request to a server that answers in JSON.
type call struct {
	method  string
	address *url.URL
	header  http.Header
	body    string
	// credential is the token in the header or the body. An error does not quote it, even if the server does.
	credential string
}

// send decodes a successful answer into result.
func send[T any](ctx context.Context, client *http.Client, c call, result *T) error {
	request, err := http.NewRequestWithContext(ctx, c.method, c.address.String(), strings.NewReader(c.body))
	if err != nil {
		return err
	}
	request.Header = c.header
	response, err := client.Do(request)
	if err != nil {
		return gitlab.NewNetworkError(request, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxResponseSize+1))
	if err != nil {
		return gitlab.NewNetworkError(request, err)
	}
	failure := &statusError{server: c.address.Redacted(), status: response.StatusCode}
	switch {
	case len(body) > maxResponseSize:
		failure.reason = fmt.Sprintf("the answer is larger than the limit of %d MiB", maxResponseSize>>20)
	case response.StatusCode != http.StatusOK:
		failure.reason = without(c.credential, explanation(body))
	case json.Unmarshal(body, result) != nil: // its error could quote the secret
		failure.reason = "the answer is not the JSON that this API sends"
	default:
		return nil
	}
	return failure
}

// explanation returns the server's words in an error's body. It takes only the fields that the providers use for them,
// since the job may choose the address, and must not get to read any other response.
func explanation(body []byte) string {
	var answer struct {
		Errors      []string `json:"errors"`            // Vault
		Description string   `json:"error_description"` // OAuth
		Error       struct {
			Message string `json:"message"` // Google and Azure
		} `json:"error"`
	}
	_ = json.Unmarshal(body, &answer) // it goes on past a field of another type, such as OAuth's "error"
	return cmp.Or(strings.Join(answer.Errors, "; "), answer.Description, answer.Error.Message)
}

func without(credential, text string) string {
	if credential == "" {
		return text
	}
	return strings.ReplaceAll(text, credential, "[MASKED]")
}

// statusError is an answer that brings no token or secret.
type statusError struct {
	server string
	status int
	reason string
}

func (e *statusError) Error() string {
	if e.reason == "" {
		return fmt.Sprintf("%s answered %d", e.server, e.status)
	}
	return fmt.Sprintf("%s answered %d %.600q", e.server, e.status, e.reason)
}

// orMissing turns a 404 for the named secret into errMissing.
func orMissing(secret string, err error) error {
	if failure, ok := errors.AsType[*statusError](err); ok && failure.status == http.StatusNotFound {
		return fmt.Errorf("%s: %w", secret, errMissing)
	}
	return err
}

// transientError marks a failure that may pass, where its status does not say so.
type transientError struct{ error }

func isTransient(err error) bool {
	if _, ok := errors.AsType[transientError](err); ok {
		return true
	}
	if failure, ok := errors.AsType[*statusError](err); ok {
		return failure.status >= 500 || failure.status == http.StatusTooManyRequests || failure.status == http.StatusPreconditionFailed // a Vault replica that lags
	}
	return gitlab.Transient(err)
}

// tokens has the token that each login was granted.
type tokens[Login comparable] map[Login]string

// get returns the login's token, and logs in if there is none yet.
func (t tokens[Login]) get(ctx context.Context, login Login, logIn func(context.Context, Login) (string, error)) (string, error) {
	if token, ok := t[login]; ok {
		return token, nil
	}
	token, err := logIn(ctx, login)
	switch {
	case err != nil:
		return "", fmt.Errorf("logging in: %w", err)
	case len(token) > maxTokenSize:
		return "", fmt.Errorf("logging in: the token is larger than the limit of %d KiB", maxTokenSize>>10)
	}
	t[login] = token
	return token, nil
}

// requestAccessToken posts the form to an OAuth token endpoint. The form holds idToken.
func requestAccessToken(ctx context.Context, client *http.Client, endpoint *url.URL, form url.Values, idToken string) (string, error) {
	var granted struct {
		AccessToken string `json:"access_token"`
	}
	err := send(ctx, client, call{
		method:     http.MethodPost,
		address:    endpoint,
		header:     http.Header{"Content-Type": {"application/x-www-form-urlencoded"}},
		body:       form.Encode(),
		credential: idToken,
	}, &granted)
	if err == nil && granted.AccessToken == "" {
		err = fmt.Errorf("%s granted no access token", endpoint.Redacted())
	}
	return granted.AccessToken, err
}

func getWithAccessToken(address *url.URL, token string) call {
	return call{method: http.MethodGet, address: address, header: http.Header{"Authorization": {"Bearer " + token}}, credential: token}
}

// cloudEndpoint returns the address in the manager's variable of that name, or else the standard one.
func cloudEndpoint(name, standard string) (*url.URL, error) {
	address, err := url.Parse(cmp.Or(os.Getenv(name), standard))
	if err != nil || address.Scheme != "https" || address.Host == "" {
		return nil, setupError{fmt.Errorf("the runner's %s is not an HTTPS URL such as %s", name, standard)}
	}
	return address, nil
}
