package bucket

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/berth-ci/berth/internal/awsaccount"
	"github.com/berth-ci/berth/internal/config"
)

const defaultRegion = "us-east-1"

// s3Account finds the manager's own AWS keys, and assumes roles with them.
type s3Account struct {
	settings  config.S3
	transport *http.Transport
	own       refreshingCache[aws.Credentials]
	sts       refreshingCache[*sts.Client]
	// ownLimit is the session limit of a role that the SDK assumes by itself, and roleLimit that of the config's role.
	ownLimit, roleLimit sessionLimit
}

func newS3Account(settings config.S3, transport *http.Transport) *s3Account {
	a := &s3Account{settings: settings, transport: transport}
	a.own.fetch = a.findKeys
	a.own.rotates = true
	a.sts.fetch = a.newSTSClient
	return a
}

// load reads the variables and files that Amazon's tools do. It makes no call.
func (a *s3Account) load(ctx context.Context, options ...awsaccount.Option) (aws.Config, error) {
	return awsaccount.Load(ctx, a.transport, append(options,
		awsconfig.WithDefaultRegion(cmp.Or(a.settings.BucketLocation, defaultRegion)),
		awsconfig.WithRetryMaxAttempts(2),
	)...)
}

// findKeys takes the config's keys, or else those of the SDK's default chain.
func (a *s3Account) findKeys(ctx context.Context, until time.Time) (aws.Credentials, time.Time, error) {
	if s := a.settings; s.AuthenticationType != "iam" && s.AccessKey != "" && s.SecretKey != "" {
		return aws.Credentials{AccessKeyID: s.AccessKey, SecretAccessKey: s.SecretKey, SessionToken: s.SessionToken}, time.Time{}, nil
	}
	keys, err := a.ownLimit.request(until.Add(sessionMargin), func(length time.Duration) (aws.Credentials, error) {
		return a.fromDefaultChain(ctx, length)
	})
	if err != nil {
		return keys, time.Time{}, fmt.Errorf("the config has no keys, and AWS's default credentials failed: %w", awsaccount.WithoutProcessOutput(err))
	}
	return keys, expiryOf(keys), nil
}

// fromDefaultChain gets keys from the SDK's default chain. Where they come from STS and the profile names no duration,
// it asks for a session of that length.
func (a *s3Account) fromDefaultChain(ctx context.Context, length time.Duration) (aws.Credentials, error) {
	account, err := a.load(ctx,
		awsconfig.WithWebIdentityRoleCredentialOptions(func(o *stscreds.WebIdentityRoleOptions) { o.Duration = length }),
		awsconfig.WithAssumeRoleCredentialOptions(func(o *stscreds.AssumeRoleOptions) { o.Duration = cmp.Or(o.Duration, length) }),
		// A window would be taken off the expiry that is reported.
		awsconfig.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = 0 }),
	)
	if err != nil {
		return aws.Credentials{}, err
	}
	keys, err := account.Credentials.Retrieve(ctx)
	if err == nil && keys.Source == ec2rolecreds.ProviderName {
		keys.Expires = instanceExpiry(ctx, imds.NewFromConfig(account), keys)
	}
	return keys, err
}

// instanceExpiry returns when the keys of an instance's role really expire. The SDK reports an hour at most, though they last about six.
func instanceExpiry(ctx context.Context, metadata *imds.Client, keys aws.Credentials) time.Time {
	read := func(role string) []byte {
		answer, err := metadata.GetMetadata(ctx, &imds.GetMetadataInput{Path: "/iam/security-credentials/" + role})
		if err != nil {
			return nil
		}
		defer answer.Content.Close()
		text, _ := io.ReadAll(answer.Content)
		return text
	}
	var stated struct {
		AccessKeyID string
		Expiration  time.Time
	}
	role := strings.TrimSpace(string(read("")))
	if json.Unmarshal(read(role), &stated) != nil || stated.AccessKeyID != keys.AccessKeyID {
		return keys.Expires
	}
	return stated.Expiration
}

// expiryOf returns when the keys expire, or zero if they do not.
func expiryOf(keys aws.Credentials) time.Time {
	if !keys.CanExpire {
		return time.Time{}
	}
	return keys.Expires
}

// assume returns keys of the role that last until then, or as long as the role allows. A policy narrows them.
func (a *s3Account) assume(ctx context.Context, role string, policy *string, until time.Time) (aws.Credentials, error) {
	own, _, err := a.own.get(ctx, time.Now())
	if err != nil {
		return aws.Credentials{}, err
	}
	shared, _, err := a.sts.get(ctx, until)
	if err != nil {
		return aws.Credentials{}, err
	}
	client := sts.New(shared.Options(), func(o *sts.Options) { o.Credentials = credentials.StaticCredentialsProvider{Value: own} })
	keys, err := a.roleLimit.request(until, func(length time.Duration) (aws.Credentials, error) {
		return stscreds.NewAssumeRoleProvider(client, role, func(o *stscreds.AssumeRoleOptions) {
			o.RoleSessionName = "berth-cache"
			o.Policy = policy
			o.Duration = length
		}).Retrieve(ctx)
	})
	if err != nil {
		return keys, fmt.Errorf("assuming the role %s: %w", role, err)
	}
	return keys, nil
}

func (a *s3Account) newSTSClient(ctx context.Context, _ time.Time) (*sts.Client, time.Time, error) {
	account, err := a.load(ctx, awsconfig.WithRegion(a.settings.BucketLocation))
	if err != nil {
		return nil, time.Time{}, fmt.Errorf("reading the AWS config: %w", err)
	}
	return sts.NewFromConfig(account, func(o *sts.Options) {
		if o.BaseEndpoint != nil || isAmazon(a.settings) {
			return
		}
		// Servers such as MinIO and Ceph answer for STS at their own address.
		scheme := "https://"
		if a.settings.Insecure {
			scheme = "http://"
		}
		o.BaseEndpoint = new(scheme + a.settings.ServerAddress)
	}), time.Time{}, nil
}

func isAmazon(settings config.S3) bool {
	return settings.ServerAddress == "" || strings.Contains(settings.ServerAddress, ".amazonaws.")
}

// likelyRegion guesses the region when the server did not tell. On Amazon it is the manager's own.
func (a *s3Account) likelyRegion(ctx context.Context) string {
	if isAmazon(a.settings) {
		if account, err := a.load(ctx); err == nil {
			return account.Region
		}
	}
	return defaultRegion
}
