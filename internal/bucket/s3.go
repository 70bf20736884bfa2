package bucket

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/job"
)

type s3 struct {
	settings config.S3
	http     *http.Client
	// own are the manager's keys, and signing those of RoleARN if there is one.
	own, signing *renewing[credentials.Value]
	region       renewing[string]
}

func openS3(settings config.S3, client *http.Client) (*s3, error) {
	s := &s3{settings: settings, http: client}
	s.own = &renewing[credentials.Value]{fetch: s.ownKeys}
	if s.signing = s.own; settings.RoleARN != "" {
		s.signing = &renewing[credentials.Value]{fetch: func(ctx context.Context, until time.Time) (credentials.Value, time.Time, error) {
			keys, err := s.assume(ctx, settings.RoleARN, "", until.Add(time.Hour)) // so that later jobs can use them too
			return keys, keys.Expiration, err
		}}
	}
	s.region.fetch = s.findRegion
	_, err := s.client(credentials.Value{}, "")
	return s, err
}

// ownKeys come from the config, or else from where Amazon's tools look: the environment, a web identity, a container's or an instance's role.
func (s *s3) ownKeys(ctx context.Context, _ time.Time) (credentials.Value, time.Time, error) {
	if settings := s.settings; settings.AuthenticationType != "iam" && settings.AccessKey != "" && settings.SecretKey != "" {
		return credentials.Value{AccessKeyID: settings.AccessKey, SecretAccessKey: settings.SecretKey, SessionToken: settings.SessionToken}, time.Time{}, nil
	}
	if keys, _ := new(credentials.EnvAWS).Retrieve(); keys.AccessKeyID != "" && keys.SecretAccessKey != "" {
		return keys, time.Time{}, nil
	}
	role := credentials.IAM{Region: s.settings.BucketLocation}
	if os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "" {
		role.Endpoint = os.Getenv("AWS_ENDPOINT_URL_STS")
	} else if os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")+os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI") == "" {
		role.Endpoint = os.Getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT")
	}
	keys, err := role.RetrieveWithCredContext(&credentials.CredContext{Context: ctx, Client: s.http})
	if err != nil {
		err = fmt.Errorf("the config has no keys, and the manager has no role: %w", err)
	}
	return keys, keys.Expiration, err
}

func (s *s3) client(keys credentials.Value, region string) (*minio.Client, error) {
	lookup := minio.BucketLookupAuto
	if style := s.settings.PathStyle; style != nil {
		if lookup = minio.BucketLookupDNS; *style {
			lookup = minio.BucketLookupPath
		}
	}
	client, err := minio.New(cmp.Or(s.settings.ServerAddress, "s3.amazonaws.com"), &minio.Options{
		Creds:  credentials.NewStaticV4(keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken),
		Secure: !s.settings.Insecure, Region: region, BucketLookup: lookup, Transport: s.http.Transport, MaxRetries: 2,
	})
	if err != nil {
		return nil, err
	}
	client.SetS3EnableDualstack(s.settings.DualStack == nil || *s.settings.DualStack)
	if s.settings.Accelerate {
		client.SetS3TransferAccelerate("s3-accelerate.amazonaws.com")
	}
	return client, nil
}

func (s *s3) findRegion(ctx context.Context, until time.Time) (string, time.Time, error) {
	if region := s.settings.BucketLocation; region != "" {
		return region, time.Time{}, nil
	}
	keys, _, err := s.signing.get(ctx, until)
	if err != nil {
		return "", time.Time{}, err
	}
	client, err := s.client(keys, "")
	if err != nil {
		return "", time.Time{}, err
	}
	region, err := client.GetBucketLocation(ctx, s.settings.BucketName)
	return region, time.Time{}, err
}

func (s *s3) sign(ctx context.Context, method string, object *job.CacheObject, until time.Time) (time.Time, error) {
	region, _, err := s.region.get(ctx, until)
	if err != nil {
		return until, err
	}
	keys, expires, err := s.signing.get(ctx, until)
	if err != nil {
		return until, err
	}
	if method == http.MethodPut {
		object.Header = encryption(s.settings)
	}
	// An upload in parts takes many requests, so the job gets keys. They are good for this one object.
	if role := cmp.Or(s.settings.RoleARN, s.settings.UploadRoleARN); role != "" && method == http.MethodPut {
		if keys, err = s.assume(ctx, role, uploadPolicy(role, s.settings, object.Name), until); err != nil {
			return until, err
		}
		expires = keys.Expiration
		object.Keys = &job.S3Keys{AccessKey: keys.AccessKeyID, SecretKey: keys.SecretAccessKey, SessionToken: keys.SessionToken, Region: region}
	}
	client, err := s.client(keys, region)
	if err != nil {
		return until, err
	}
	address, err := client.PresignHeader(ctx, method, s.settings.BucketName, object.Name, time.Until(until), nil, object.Header)
	if err != nil {
		return until, err
	}
	object.URL = address.String()
	return earlier(until, expires), nil
}

// assume asks for a session that lasts until then. Where the role allows no more, as when it is taken from another, it settles for an hour.
func (s *s3) assume(ctx context.Context, role, policy string, until time.Time) (credentials.Value, error) {
	own, _, err := s.own.get(ctx, time.Now())
	if err != nil {
		return own, err
	}
	region := cmp.Or(s.settings.BucketLocation, os.Getenv("AWS_REGION"), "us-east-1")
	session := credentials.STSAssumeRole{STSEndpoint: s.stsEndpoint(region), Options: credentials.STSAssumeRoleOptions{
		AccessKey: own.AccessKeyID, SecretKey: own.SecretAccessKey, SessionToken: own.SessionToken, Location: region,
		RoleARN: role, RoleSessionName: "berth-cache", Policy: policy,
		DurationSeconds: int(min(max(time.Until(until)+time.Minute, 15*time.Minute), 12*time.Hour).Seconds()),
	}}
	call := &credentials.CredContext{Context: ctx, Client: s.http}
	keys, err := session.RetrieveWithCredContext(call)
	if _, refused := errors.AsType[credentials.ErrorResponse](err); refused && session.Options.DurationSeconds > 3600 {
		session.Options.DurationSeconds = 3600
		keys, err = session.RetrieveWithCredContext(call)
	}
	if err != nil {
		return keys, fmt.Errorf("assuming the role %s: %w", role, err)
	}
	return keys, nil
}

func (s *s3) stsEndpoint(region string) string {
	switch address := s.settings.ServerAddress; {
	case os.Getenv("AWS_ENDPOINT_URL_STS") != "":
		return os.Getenv("AWS_ENDPOINT_URL_STS")
	case address != "" && !strings.Contains(address, ".amazonaws.com") && s.settings.Insecure:
		return "http://" + address
	case address != "" && !strings.Contains(address, ".amazonaws.com"):
		return "https://" + address
	case strings.HasPrefix(region, "cn-"):
		return "https://sts." + region + ".amazonaws.com.cn"
	}
	return "https://sts." + region + ".amazonaws.com"
}

// literally keeps a cache's key, which its job chooses, from being a wildcard or a variable in a policy.
var literally = strings.NewReplacer("*", "${*}", "?", "${?}", "$", "${$}")

func uploadPolicy(role string, settings config.S3, name string) string {
	type statement struct {
		Effect   string
		Action   []string
		Resource string
	}
	partition := "aws"
	if parts := strings.Split(role, ":"); len(parts) > 1 && strings.HasPrefix(parts[1], "aws") {
		partition = parts[1]
	}
	statements := []statement{
		{"Allow", []string{"s3:PutObject", "s3:AbortMultipartUpload"}, "arn:" + partition + ":s3:::" + settings.BucketName + "/" + literally.Replace(name)},
	}
	if strings.HasSuffix(settings.ServerSideEncryption, "KMS") {
		key := settings.ServerSideEncryptionKeyID
		if !strings.HasPrefix(key, "arn:") || strings.Contains(key, ":alias/") { // a policy can name a key only by its ARN
			key = "*"
		}
		statements = append(statements, statement{"Allow", []string{"kms:GenerateDataKey", "kms:Decrypt"}, key})
	}
	encoded, _ := json.Marshal(struct {
		Version   string
		Statement []statement
	}{"2012-10-17", statements})
	return string(encoded)
}

func encryption(settings config.S3) http.Header {
	const header = "X-Amz-Server-Side-Encryption"
	algorithm := map[string]string{"S3": "AES256", "KMS": "aws:kms", "DSSE-KMS": "aws:kms:dsse"}[settings.ServerSideEncryption]
	switch {
	case algorithm == "":
		return nil
	case algorithm == "AES256" || settings.ServerSideEncryptionKeyID == "":
		return http.Header{header: {algorithm}}
	}
	return http.Header{header: {algorithm}, header + "-Aws-Kms-Key-Id": {settings.ServerSideEncryptionKeyID}}
}
