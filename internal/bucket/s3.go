package bucket

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/job"
)

const (
	amazonAddress = "s3.amazonaws.com"
	// regionTimeout limits the request for the bucket's region. It leaves most of lookupTimeout for signing.
	regionTimeout = 3 * time.Second
)

// s3 makes presigned URLs for Amazon S3 and compatible servers.
type s3 struct {
	settings  config.S3
	transport *http.Transport
	account   *s3Account
	// signing has the keys of RoleARN if there is one, or else the account's own.
	signing *refreshingCache[aws.Credentials]
	region  refreshingCache[string]
}

func openS3(settings config.S3, transport *http.Transport) (*s3, error) {
	s := &s3{settings: settings, transport: transport, account: newS3Account(settings, transport)}
	s.signing = &s.account.own
	if settings.RoleARN != "" {
		s.signing = &refreshingCache[aws.Credentials]{fetch: func(ctx context.Context, until time.Time) (aws.Credentials, time.Time, error) {
			keys, err := s.account.assume(ctx, settings.RoleARN, nil, until.Add(sessionMargin))
			return keys, keys.Expires, err
		}}
	}
	s.region.fetch = s.findRegion
	_, err := s.client(aws.Credentials{}, "")
	return s, err
}

func (s *s3) client(keys aws.Credentials, region string) (*minio.Client, error) {
	lookup := minio.BucketLookupAuto
	if style := s.settings.PathStyle; style != nil {
		lookup = minio.BucketLookupDNS
		if *style {
			lookup = minio.BucketLookupPath
		}
	}
	client, err := minio.New(cmp.Or(s.settings.ServerAddress, amazonAddress), &minio.Options{
		Creds:        credentials.NewStaticV4(keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken),
		Secure:       !s.settings.Insecure,
		Region:       region,
		BucketLookup: lookup,
		Transport:    s.transport,
		MaxRetries:   2,
	})
	if err != nil {
		return nil, err
	}
	client.SetS3EnableDualstack(usesDualStack(s.settings))
	if s.settings.Accelerate {
		client.SetS3TransferAccelerate("s3-accelerate.amazonaws.com")
	}
	return client, nil
}

// usesDualStack reports whether to use dual-stack endpoints. DualStack applies only to Amazon's default address,
// since a named one may be all that a VPC endpoint or a firewall lets through.
func usesDualStack(settings config.S3) bool {
	if address := strings.TrimSuffix(settings.ServerAddress, ":443"); address != "" && address != amazonAddress {
		return strings.Contains(address, ".dualstack.")
	}
	return settings.DualStack == nil || *settings.DualStack
}

// findRegion returns the configured region, or else asks the server. If that fails it guesses,
// since jobs may reach a bucket that the manager cannot.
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
	lookup, cancel := context.WithTimeout(ctx, regionTimeout)
	defer cancel()
	region, err := client.GetBucketLocation(lookup, s.settings.BucketName)
	if err != nil {
		return s.account.likelyRegion(ctx), time.Now().Add(2 * time.Minute), nil // it expires, so the server is asked again
	}
	return region, time.Time{}, nil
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
		if keys, err = s.account.assume(ctx, role, new(uploadPolicy(role, s.settings, object.Name)), until); err != nil {
			return until, err
		}
		expires = keys.Expires
		object.Keys = &job.S3Keys{
			AccessKey:    keys.AccessKeyID,
			SecretKey:    keys.SecretAccessKey,
			SessionToken: keys.SessionToken,
			Region:       region,
		}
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
	return earlierExpiry(until, expires), nil
}

// policyEscaper escapes the wildcards and variables of an IAM policy, since the job chooses its cache's key.
var policyEscaper = strings.NewReplacer("*", "${*}", "?", "${?}", "$", "${$}")

// uploadPolicy returns a session policy that allows only the upload of that object.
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
		{"Allow", []string{"s3:PutObject", "s3:AbortMultipartUpload"}, "arn:" + partition + ":s3:::" + settings.BucketName + "/" + policyEscaper.Replace(name)},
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

// encryption returns the headers that request server-side encryption, or nil.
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
