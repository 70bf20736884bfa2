// Package bucket signs the addresses of a job's caches, so that the bucket's keys never leave the manager.
package bucket

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/job"
)

const (
	// longestSignature is S3's limit.
	longestSignature = 7 * 24 * time.Hour
	// lookupTimeout bounds the search for a role's keys or the bucket's region, which a job waits for.
	lookupTimeout = 5 * time.Second
)

// Bucket is an S3 bucket.
type Bucket struct {
	client       *minio.Client
	name         string
	uploadHeader http.Header
}

// Open prepares to sign for the bucket. It makes no call.
func Open(settings config.S3) (*Bucket, error) {
	keys := credentials.NewStaticV4(settings.AccessKey, settings.SecretKey, settings.SessionToken)
	if kind := strings.ToLower(settings.AuthenticationType); kind == "iam" || (kind == "" && (settings.AccessKey == "" || settings.SecretKey == "")) {
		role := &credentials.IAM{Client: &http.Client{Timeout: lookupTimeout}, Region: settings.BucketLocation}
		keys = credentials.NewChainCredentials([]credentials.Provider{&credentials.EnvAWS{}, role})
	}
	lookup := minio.BucketLookupAuto
	if settings.PathStyle != nil {
		lookup = minio.BucketLookupDNS
		if *settings.PathStyle {
			lookup = minio.BucketLookupPath
		}
	}
	client, err := minio.New(cmp.Or(settings.ServerAddress, "s3.amazonaws.com"), &minio.Options{
		Creds: keys, Secure: !settings.Insecure, Region: settings.BucketLocation, BucketLookup: lookup,
	})
	if err != nil {
		return nil, fmt.Errorf("[runners.cache.s3]: %w", err)
	}
	client.SetS3EnableDualstack(settings.DualStack == nil || *settings.DualStack)
	if settings.Accelerate {
		client.SetS3TransferAccelerate("s3-accelerate.amazonaws.com")
	}
	return &Bucket{client: client, name: settings.BucketName, uploadHeader: encryption(settings)}, nil
}

func encryption(settings config.S3) http.Header {
	const header = "X-Amz-Server-Side-Encryption"
	var algorithm string
	switch strings.ToUpper(settings.ServerSideEncryption) {
	case "":
		return nil
	case "KMS", "AWS:KMS":
		algorithm = "aws:kms"
	case "DSSE-KMS", "AWS:KMS:DSSE":
		algorithm = "aws:kms:dsse"
	default:
		return http.Header{header: {"AES256"}}
	}
	if settings.ServerSideEncryptionKeyID == "" {
		return http.Header{header: {algorithm}}
	}
	return http.Header{header: {algorithm}, header + "-Aws-Kms-Key-Id": {settings.ServerSideEncryptionKeyID}}
}

// Sign gives each object of the caches an address that allows one thing to be done to it, until expiry.
func (b *Bucket) Sign(ctx context.Context, caches []job.Cache, expiry time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	sign := func(method string, object *job.CacheObject, header http.Header) error {
		address, err := b.client.PresignHeader(ctx, method, b.name, object.Name, min(time.Until(expiry), longestSignature), nil, header)
		if err != nil {
			return fmt.Errorf("signing for bucket %s: %w", b.name, err)
		}
		object.URL, object.Header = address.String(), header
		return nil
	}
	for _, cache := range caches {
		for i := range cache.Restore {
			if err := sign(http.MethodGet, &cache.Restore[i], nil); err != nil {
				return err
			}
		}
		if cache.Save != nil {
			if err := sign(http.MethodPut, cache.Save, b.uploadHeader); err != nil {
				return err
			}
		}
	}
	return nil
}

// Remove deletes an object. One that does not exist is no error.
func (b *Bucket) Remove(ctx context.Context, name string) error {
	return b.client.RemoveObject(ctx, b.name, name, minio.RemoveObjectOptions{})
}
