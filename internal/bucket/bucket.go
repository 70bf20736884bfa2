// Package bucket signs the addresses of a job's caches, so that the bucket's keys never leave the manager.
package bucket

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const (
	// maxSignatureLifetime is the longest that S3, Google Cloud Storage and Azure let a signed URL last.
	maxSignatureLifetime = 7 * 24 * time.Hour
	// lookupTimeout limits the fetching of credentials and regions, which a job waits for.
	lookupTimeout = 10 * time.Second
)

// A signer sets an object's URL to a signed one that allows one method. It returns the expiry, which may be before until.
type signer interface {
	sign(ctx context.Context, method string, object *job.CacheObject, until time.Time) (time.Time, error)
}

// Bucket signs URLs for a bucket in S3, Google Cloud Storage or Azure Blob Storage. It is safe for concurrent use.
type Bucket struct {
	signer
	name   string
	client *http.Client
}

// Open returns a Bucket, without calling its server. Later calls use the same CAs and proxy as those to GitLab.
func Open(cache config.Cache, trust gitlab.Endpoint) (*Bucket, error) {
	transport, err := gitlab.Endpoint{CA: trust.CA, Proxy: trust.Proxy}.Transport()
	if err != nil {
		return nil, err
	}
	b := &Bucket{name: cache.BucketName(), client: &http.Client{Transport: transport}}
	switch cache.Type {
	case config.CacheGCS:
		b.signer, err = openGCS(cache.GCS, b.client)
	case config.CacheAzure:
		b.signer, err = openAzure(cache.Azure, b.client)
	default:
		b.signer, err = openS3(cache.S3, transport)
	}
	if err != nil {
		return nil, fmt.Errorf("[runners.cache.%s]: %w", cache.Type, err)
	}
	return b, nil
}

// Sign sets a signed download or upload URL on each object of the caches. It returns the earliest expiry of an upload URL,
// which is before until if the signing keys expire sooner.
func (b *Bucket) Sign(ctx context.Context, caches []job.Cache, until time.Time) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	expiry := earlierExpiry(until, time.Now().Add(maxSignatureLifetime))
	until = expiry
	for _, cache := range caches {
		for i := range cache.Restore {
			if _, err := b.signWithDelta(ctx, http.MethodGet, &cache.Restore[i], until); err != nil {
				return expiry, fmt.Errorf("signing for bucket %s: %w", b.name, err)
			}
		}
		if cache.Save != nil {
			valid, err := b.signWithDelta(ctx, http.MethodPut, cache.Save, until)
			if err != nil {
				return expiry, fmt.Errorf("signing for bucket %s: %w", b.name, err)
			}
			expiry = earlierExpiry(expiry, valid)
		}
	}
	return expiry, nil
}

// signWithDelta signs an object, and its delta if it has one.
func (b *Bucket) signWithDelta(ctx context.Context, method string, object *job.CacheObject, until time.Time) (time.Time, error) {
	expiry, err := b.sign(ctx, method, object, until)
	if err != nil || object.Delta == nil {
		return expiry, err
	}
	deltaExpiry, err := b.sign(ctx, method, object.Delta, until)
	return earlierExpiry(expiry, deltaExpiry), err
}

// earlierExpiry returns the earlier of two expiry times, where zero means never.
func earlierExpiry(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Remove deletes an object. One that does not exist is no error.
func (b *Bucket) Remove(ctx context.Context, name string) error {
	object := job.CacheObject{Name: name}
	if _, err := b.sign(ctx, http.MethodDelete, &object, time.Now().Add(time.Minute)); err != nil {
		return err
	}
	request, err := object.Request(ctx, http.MethodDelete)
	if err != nil {
		return err
	}
	_, _, err = gitlab.Exchange(b.client, request, 0, func() io.Reader { return http.NoBody })
	if gitlab.StatusCode(err) == http.StatusNotFound {
		return nil
	}
	return err
}
