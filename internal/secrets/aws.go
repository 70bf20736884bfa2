package secrets

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	ststypes "github.com/aws/aws-sdk-go-v2/service/sts/types"
	"github.com/aws/smithy-go"

	"github.com/berth-ci/berth/internal/awsaccount"
	"github.com/berth-ci/berth/internal/job/planner"
)

// awsSecrets reads from AWS Secrets Manager: with a role for which the job's ID token is exchanged, or else with the manager's own identity.
type awsSecrets struct {
	transport *http.Transport
	clients   map[planner.AWSLogin]*secretsmanager.Client
}

func newAWS(transport *http.Transport) *awsSecrets {
	return &awsSecrets{transport: transport, clients: map[planner.AWSLogin]*secretsmanager.Client{}}
}

func (a *awsSecrets) read(ctx context.Context, secret planner.AWSSecret) (string, error) {
	client, ok := a.clients[secret.Login]
	if !ok {
		account, err := a.logIn(ctx, secret.Login)
		if err != nil {
			return "", err
		}
		client = secretsmanager.NewFromConfig(account)
		a.clients[secret.Login] = client
	}
	found, err := client.GetSecretValue(ctx, &secretsmanager.GetSecretValueInput{
		SecretId:     &secret.ID,
		VersionId:    nilIfEmpty(secret.VersionID),
		VersionStage: nilIfEmpty(secret.VersionStage),
	})
	if _, ok := errors.AsType[*types.ResourceNotFoundException](err); ok {
		return "", fmt.Errorf("%s: %w", describeAWSSecret(secret, client.Options().Region), errMissing)
	}
	if err != nil {
		return "", awsError("Secrets Manager", err, secret.Login.IDToken)
	}
	value := cmp.Or(aws.ToString(found.SecretString), base64.StdEncoding.EncodeToString(found.SecretBinary))
	if secret.Field == "" {
		return value, nil
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(value), &fields) != nil { // its error could quote the secret
		return "", fmt.Errorf("%s is not a JSON object, so it has no field %q", secret.ID, secret.Field)
	}
	return field(fields, secret.Field, secret.ID)
}

// logIn returns the SDK's settings for a login, with its credentials fetched.
func (a *awsSecrets) logIn(ctx context.Context, login planner.AWSLogin) (aws.Config, error) {
	options := []awsaccount.Option{awsconfig.WithRegion(login.Region), awsconfig.WithRetryMaxAttempts(1)}
	if login.Role != "" {
		options = append(options, awsconfig.WithCredentialsProvider(aws.AnonymousCredentials{})) // keeps the manager's own out of it
	}
	account, err := awsaccount.Load(ctx, a.transport, options...)
	switch {
	case err != nil:
		return account, setupError{fmt.Errorf("reading the runner's AWS config: %w", err)}
	case account.Region == "":
		return account, errors.New("it has no region: set the variable AWS_REGION, or `region`")
	case login.Role == "":
		if _, err := account.Credentials.Retrieve(ctx); err != nil {
			return account, setupError{fmt.Errorf("the job has no AWS_ROLE_ARN, and the runner's own AWS credentials failed: %w", awsaccount.WithoutProcessOutput(err))}
		}
		return account, nil
	}
	granted, err := sts.NewFromConfig(account).AssumeRoleWithWebIdentity(ctx, &sts.AssumeRoleWithWebIdentityInput{
		RoleArn:          &login.Role,
		RoleSessionName:  &login.SessionName,
		WebIdentityToken: &login.IDToken,
	})
	if err != nil {
		return account, fmt.Errorf("assuming the role %s: %w", login.Role, awsError("STS", err, login.IDToken))
	}
	keys := cmp.Or(granted.Credentials, &ststypes.Credentials{})
	account.Credentials = credentials.NewStaticCredentialsProvider(aws.ToString(keys.AccessKeyId), aws.ToString(keys.SecretAccessKey), aws.ToString(keys.SessionToken))
	return account, nil
}

// awsError shortens an error of the SDK to what the service said, and marks it if it may pass.
func awsError(service string, err error, idToken string) error {
	short := err
	response, answered := errors.AsType[*awshttp.ResponseError](err)
	if refusal, ok := errors.AsType[smithy.APIError](err); ok && answered {
		short = &statusError{service, response.HTTPStatusCode(), without(idToken, refusal.ErrorCode()+": "+refusal.ErrorMessage())}
	}
	_, gitLabIsAway := errors.AsType[*ststypes.IDPCommunicationErrorException](err) // STS could not fetch its keys
	if gitLabIsAway || errors.Is(err, context.DeadlineExceeded) || retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool() {
		return transientError{short}
	}
	return short
}

func describeAWSSecret(secret planner.AWSSecret, region string) string {
	if version := cmp.Or(secret.VersionID, secret.VersionStage); version != "" {
		return fmt.Sprintf("the version %s of %s in %s", version, secret.ID, region)
	}
	return secret.ID + " in " + region
}

func nilIfEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
