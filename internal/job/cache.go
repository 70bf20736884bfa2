package job

import (
	"context"
	"errors"
	"net/http"

	"github.com/berth-ci/berth/internal/gitlab"
)

// Cache is one entry of the job's cache.
type Cache struct {
	Paths     []string
	Untracked bool
	When      gitlab.When
	// Restore is tried in order until one is found.
	Restore []CacheObject
	// Save is nil for an entry that only pulls.
	Save *CacheObject
}

// OnDisk reports whether the cache is kept where the job runs, rather than in a bucket.
func (c Cache) OnDisk() bool {
	return c.Save != nil && c.Save.File != "" || len(c.Restore) > 0 && c.Restore[0].File != ""
}

// CacheObject is one archive, in the bucket or else on the job's own disk.
type CacheObject struct {
	Key string
	// Name is the object in the bucket. The manager signs URL and Header for it.
	Name   string      `json:",omitempty"`
	URL    string      `json:",omitempty"`
	Header http.Header `json:",omitempty"`
	// A large archive goes up while it is packed: to S3 in parts with Keys, to Azure if it TakesBlocks, and to Google if it TakesChunks.
	Keys        *S3Keys `json:",omitempty"`
	TakesBlocks bool    `json:",omitempty"`
	TakesChunks bool    `json:",omitempty"`
	File        string  `json:",omitempty"`
	// Delta holds what has changed since this archive. It is nil unless the runner's cache is Incremental.
	Delta *CacheObject `json:",omitempty"`
}

// Location tells the object from all others of its job, whether it is in the bucket or on disk.
func (o CacheObject) Location() string { return o.Name + o.File }

// S3Keys are temporary, and good only for uploading one object.
type S3Keys struct{ AccessKey, SecretKey, SessionToken, Region string }

// Request returns the request that the object was signed for, without its body.
func (o CacheObject) Request(ctx context.Context, method string) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, o.URL, nil)
	if err != nil {
		return nil, errors.New("the cache's address is not a URL") // the error's own text holds the signature
	}
	if o.Header != nil {
		request.Header = o.Header.Clone()
	}
	return request, nil
}
