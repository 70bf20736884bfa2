// Package vault fetches a job's secrets from Vault or OpenBao, with the job's own ID token.
// That needs only a login and a read, which is too little to justify the servers' client libraries.
package vault

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
)

const (
	// timeout limits the fetching of all of a job's secrets. It is short, since the manager holds the job's only record until it is placed.
	timeout         = 30 * time.Second
	maxAttempts     = 3
	maxResponseSize = 4 << 20
	// maxTokenSize limits the token that is kept from each login, since the job chooses the server.
	maxTokenSize = 16 << 10
)

// Fetch returns a variable for each secret. The server is trusted as GitLab is, or as the VAULT_ variables say. Its error is a *job.Failure.
func Fetch(ctx context.Context, trust gitlab.Endpoint, requests []planner.SecretRequest) ([]gitlab.Variable, error) {
	transport, err := newTransport(trust)
	if err != nil {
		return nil, job.Failf(gitlab.SystemFailure, "%v", err)
	}
	defer transport.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	s := session{client: &http.Client{Transport: transport}, tokens: map[planner.VaultLogin]string{}}
	var variables []gitlab.Variable
	size := 0
	for _, request := range requests {
		request.Variable.Value, err = s.read(ctx, request)
		switch {
		case err == nil:
			size += len(request.Variable.Value)
			if size > planner.MaxMasked {
				return nil, job.Failf(gitlab.ConfigurationError, "with %s, the job's secrets are larger than the limit of %d MiB", request.Variable.Key, planner.MaxMasked>>20)
			}
			variables = append(variables, request.Variable)
		case errors.Is(err, errMissing) && request.Optional:
		case isTransient(err):
			return nil, job.Failf(gitlab.DependencyFailure, "the secret %s could not be fetched: %v", request.Variable.Key, err)
		default:
			return nil, job.Failf(gitlab.ConfigurationError, "the secret %s could not be fetched: %v", request.Variable.Key, err)
		}
	}
	return variables, nil
}

var errMissing = errors.New("it does not exist")

// session reads one job's secrets. It logs in once for all those that share a login.
type session struct {
	client *http.Client
	tokens map[planner.VaultLogin]string
}

type apiResponse struct {
	Auth struct {
		Token string `json:"client_token"`
	} `json:"auth"`
	Data   map[string]json.RawMessage `json:"data"`
	Errors []string                   `json:"errors"`
}

// read returns one secret's value, and logs in first if need be.
func (s session) read(ctx context.Context, request planner.SecretRequest) (string, error) {
	login := request.Login
	if s.tokens[login] == "" {
		body, _ := json.Marshal(login.VaultLogin)
		granted, err := s.call(ctx, login, http.MethodPost, login.Path, body)
		if err != nil {
			return "", fmt.Errorf("logging in: %w", err)
		}
		if len(granted.Auth.Token) > maxTokenSize {
			return "", fmt.Errorf("logging in: the token is larger than the limit of %d KiB", maxTokenSize>>10)
		}
		s.tokens[login] = granted.Auth.Token
	}
	found, err := s.call(ctx, login, http.MethodGet, request.Path, nil)
	if failure, ok := errors.AsType[*statusError](err); ok && failure.status == http.StatusNotFound {
		return "", fmt.Errorf("%s: %w", request.Path, errMissing)
	}
	if err != nil {
		return "", err
	}
	fields := found.Data
	if request.Versioned {
		fields = nil
		_ = json.Unmarshal(found.Data["data"], &fields) // a deleted version has none
	}
	value, ok := fields[request.Field]
	if !ok || string(value) == "null" {
		return "", fmt.Errorf("the field %q of %s: %w", request.Field, request.Path, errMissing)
	}
	text := string(value)
	_ = json.Unmarshal(value, &text) // what is not a string stays JSON
	return text, nil
}

// statusError is an answer other than a 200 with JSON. It quotes only the server's list of errors,
// since the job chooses the address and must not get to read any other response.
type statusError struct {
	address string
	status  int
	reasons []string
}

func (e *statusError) Error() string {
	return fmt.Sprintf("%s answered %d %.300q", e.address, e.status, e.reasons)
}

func isTransient(err error) bool {
	if failure, ok := errors.AsType[*statusError](err); ok {
		return failure.status >= 500 || failure.status == http.StatusTooManyRequests || failure.status == http.StatusPreconditionFailed // a replica that lags
	}
	return gitlab.Transient(err)
}

// call sends a request to the server's API, and retries transient failures.
func (s session) call(ctx context.Context, login planner.VaultLogin, method, path string, body []byte) (found apiResponse, err error) {
	server, err := url.Parse(login.URL)
	if err != nil || server.Host == "" || server.Scheme != "http" && server.Scheme != "https" {
		return found, errors.New("the server's address (VAULT_SERVER_URL) is not an HTTP or HTTPS URL")
	}
	address := server.JoinPath("v1", path)
	attempts := 0
	shouldRetry := func(err error) bool { return attempts < maxAttempts && isTransient(err) }
	err = backoff.Retry(ctx, shouldRetry, func() (err error) {
		attempts++
		found, err = s.callOnce(ctx, login, method, address, body)
		return err
	})
	return found, err
}

func (s session) callOnce(ctx context.Context, login planner.VaultLogin, method string, address *url.URL, body []byte) (found apiResponse, err error) {
	request, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
	if err != nil {
		return found, err
	}
	if token := s.tokens[login]; token != "" {
		request.Header.Set("X-Vault-Token", token)
	}
	if login.Namespace != "" {
		request.Header.Set("X-Vault-Namespace", login.Namespace)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return found, gitlab.NewNetworkError(request, err)
	}
	defer response.Body.Close()
	err = json.NewDecoder(io.LimitReader(response.Body, maxResponseSize)).Decode(&found)
	if err != nil || response.StatusCode != http.StatusOK {
		return found, &statusError{address.Redacted(), response.StatusCode, found.Errors}
	}
	return found, nil
}
