// Package secrets fetches a job's `secrets:` from Vault, OpenBao, AWS Secrets Manager, Google's Secret Manager and Azure Key Vault.
// Each takes only a login and a read. That is too little to justify a client library, except for AWS, whose SDK the manager has anyway.
package secrets

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
)

const (
	// timeout limits the fetching of all of a job's secrets. It is short, since the manager holds the job's only record until it is placed.
	timeout     = 30 * time.Second
	maxAttempts = 3
	// idleTimeout ends a job's connections to the clouds soon after their last use. AWS's SDK has no other way to close them.
	idleTimeout = time.Second
)

var errMissing = errors.New("it does not exist")

// setupError is a fault in the manager's own environment, which the job's author cannot mend.
type setupError struct{ error }

func (e setupError) Unwrap() error { return e.error }

// Fetch returns a variable for each secret. The servers are reached with GitLab's CAs and proxy. Its error is a *job.Failure.
func Fetch(ctx context.Context, trust gitlab.Endpoint, requests []planner.SecretRequest) ([]gitlab.Variable, error) {
	transport, err := gitlab.Endpoint{CA: trust.CA, Proxy: trust.Proxy}.Transport()
	if err != nil {
		return nil, job.AsFailure(err)
	}
	transport.IdleConnTimeout = idleTimeout
	client := newCloudClient(transport)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	s := session{vault: newVault(trust), aws: newAWS(transport), google: newGoogle(client), azure: newAzure(client)}
	defer s.vault.close()

	var variables []gitlab.Variable
	size := 0
	for _, request := range requests {
		variable := request.Variable
		variable.Value, err = s.readWithRetry(ctx, request.Source)
		if err == nil {
			err = checkValue(variable)
		}
		if excused := request.Optional && errors.Is(err, errMissing); err != nil && !excused {
			return nil, job.Failf(failureReason(err), "the secret %s could not be fetched: %v", variable.Key, err)
		}
		size += len(variable.Value)
		if size > planner.MaxMasked {
			return nil, job.Failf(gitlab.ConfigurationError, "with %s, the job's secrets are larger than the limit of %d MiB", variable.Key, planner.MaxMasked>>20)
		}
		variables = append(variables, variable)
	}
	return variables, nil
}

// session reads one job's secrets. It logs in once for all those that share a login, and shares nothing with other jobs.
type session struct {
	vault  *vault
	aws    *awsSecrets
	google *google
	azure  *azure
}

func (s session) readWithRetry(ctx context.Context, source planner.SecretSource) (value string, err error) {
	attempts := 0
	shouldRetry := func(err error) bool { return attempts < maxAttempts && isTransient(err) }
	err = backoff.Retry(ctx, shouldRetry, func() (err error) {
		attempts++
		value, err = s.read(ctx, source)
		return err
	})
	return value, err
}

func (s session) read(ctx context.Context, source planner.SecretSource) (string, error) {
	switch source := source.(type) {
	case planner.VaultSecret:
		return s.vault.read(ctx, source)
	case planner.AWSSecret:
		return s.aws.read(ctx, source)
	case planner.GoogleSecret:
		return s.google.read(ctx, source)
	case planner.AzureSecret:
		return s.azure.read(ctx, source)
	}
	return "", setupError{fmt.Errorf("no provider reads a %T", source)}
}

// checkValue refuses a value that would not reach the script as it is.
func checkValue(variable gitlab.Variable) error {
	switch {
	case !utf8.ValidString(variable.Value):
		return errors.New("its value is not UTF-8 text; store it in base64, and decode it in the script")
	case !variable.File && strings.Contains(variable.Value, "\x00"):
		return errors.New("its value has a NUL byte, which no variable can hold; remove `file: false`")
	}
	return nil
}

func failureReason(err error) gitlab.FailureReason {
	if _, ok := errors.AsType[setupError](err); ok {
		return gitlab.SystemFailure
	}
	if isTransient(err) {
		return gitlab.DependencyFailure
	}
	return gitlab.ConfigurationError
}

// field returns one field of the named secret. What is not a string stays JSON.
func field(fields map[string]json.RawMessage, name, secret string) (string, error) {
	value, ok := fields[name]
	if !ok || string(value) == "null" {
		return "", fmt.Errorf("the field %q of %s: %w", name, secret, errMissing)
	}
	text := string(value)
	_ = json.Unmarshal(value, &text)
	return text, nil
}
