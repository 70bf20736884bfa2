// Package store moves a cache's archive to and from its bucket, with the URLs and keys that the manager has signed.
package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"strings"
	"sync/atomic"

	"github.com/berth-ci/berth/internal/agent/download"
	"github.com/berth-ci/berth/internal/agent/spool"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const (
	// maxS3Put is the most that S3 takes in one request.
	maxS3Put = 5 << 30
	// minChunkedSize is the size from which an archive is sent while it is packed, where the bucket takes HTTP chunks.
	minChunkedSize = 1 << 20
)

// ErrNotModified means that an object still has the ETag that Download was given.
var ErrNotModified = errors.New("the object has not changed")

// A Bucket is one job's use of its cache bucket. It remembers an outage, so that the job waits for it only once.
type Bucket struct {
	client    *http.Client
	downloads *download.Pool
	down      atomic.Bool
}

// New returns a bucket that is taken to be up.
func New(client *http.Client, downloads *download.Pool) *Bucket {
	return &Bucket{client: client, downloads: downloads}
}

// DownloadOptions say how to ask for an object.
type DownloadOptions struct {
	// KnownTag makes the error ErrNotModified if the object has that ETag.
	KnownTag string
	// InOnePiece is that of download.Source.
	InOnePiece bool
}

// Download begins to download an object into an empty file, and returns once the bucket has answered.
func (b *Bucket) Download(ctx context.Context, object job.CacheObject, options DownloadOptions, file *os.File) (*download.Download, download.Version, error) {
	knownTag := options.KnownTag
	request, err := object.Request(ctx, http.MethodGet)
	if err != nil {
		return nil, download.Version{}, err
	}
	if knownTag != "" {
		request.Header.Set("If-None-Match", knownTag)
	}
	started := b.downloads.Start(ctx, download.Source{Client: b.client, Request: request, InOnePiece: options.InOnePiece, Retry: b.retry}, file)
	version, err := started.Version()
	if knownTag != "" && (version.ETag == knownTag || gitlab.StatusCode(err) == http.StatusNotModified) {
		err = ErrNotModified
	}
	if err != nil {
		started.Stop()
		return nil, download.Version{}, err
	}
	return started, version, nil
}

// ETag returns the ETag that an object has now. It asks for one byte, since a URL that is signed for GET allows no HEAD.
func (b *Bucket) ETag(ctx context.Context, object job.CacheObject) (tag string, err error) {
	request, err := object.Request(ctx, http.MethodGet)
	if err != nil {
		return "", err
	}
	request.Header.Set("Range", "bytes=0-0")
	err = b.retry(ctx, func(timeouts gitlab.Timeouts) error {
		response, err := timeouts.Open(b.client, request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		tag = download.VersionOf(response.Header).ETag
		_, _ = io.CopyN(io.Discard, response.Body, 2) // to its end, so that the connection can be used again
		return nil
	})
	return tag, err
}

// Upload stores an archive that may still be being packed, and returns its ETag, or "" if the bucket gives none.
// It begins before the archive is whole if the object allows that, and holds none of it in memory.
func (b *Bucket) Upload(ctx context.Context, object job.CacheObject, content *spool.File) (tag string, err error) {
	switch {
	case object.Keys != nil && isLargerThan(content, partSize):
		return multipart{b, object}.upload(ctx, content)
	case object.TakesBlocks && isLargerThan(content, partSize):
		if tag, err := b.uploadBlocks(ctx, object, content); !hasOtherBlocks(err) {
			return tag, err
		}
	case object.TakesChunks && isLargerThan(content, minChunkedSize):
		if tag, err := b.uploadInChunks(ctx, object, content); err == nil || ctx.Err() != nil {
			return tag, err
		}
	}
	return b.uploadWhole(ctx, object, content)
}

func isLargerThan(content *spool.File, size int64) bool {
	available, err := content.Await(size + 1)
	return err == nil && available > size
}

// uploadInChunks makes one try at an upload of unknown length.
func (b *Bucket) uploadInChunks(ctx context.Context, object job.CacheObject, content *spool.File) (tag string, err error) {
	request, err := object.Request(ctx, http.MethodPut)
	if err != nil {
		return "", err
	}
	timeouts := fullTimeouts
	if b.down.Load() {
		timeouts = shortTimeouts
	}
	reply, err := timeouts.Exchange(b.client, request, gitlab.UnknownSize, func() io.Reader { return io.NewSectionReader(content, 0, math.MaxInt64) })
	return download.VersionOf(reply.Header).ETag, err
}

// uploadWhole waits for the archive, and sends it in one request. That is all that a presigned URL for S3 allows.
func (b *Bucket) uploadWhole(ctx context.Context, object job.CacheObject, content *spool.File) (tag string, err error) {
	size, err := content.AwaitAll()
	if err != nil {
		return "", err
	}
	request, err := object.Request(ctx, http.MethodPut)
	if err != nil {
		return "", err
	}
	reply, err := b.send(request, io.NewSectionReader(content, 0, size))
	if err != nil && size > maxS3Put && request.URL.Query().Has("X-Amz-Signature") {
		return "", fmt.Errorf("%w; S3 takes an archive over 5 GB only if the runner sets RoleARN", err)
	}
	return download.VersionOf(reply.Header).ETag, err
}

// send makes a request with that body, with retries.
func (b *Bucket) send(request *http.Request, content *io.SectionReader) (reply gitlab.TransferReply, err error) {
	newBody := func() io.Reader { return io.NewSectionReader(content, 0, content.Size()) }
	err = b.retry(request.Context(), func(timeouts gitlab.Timeouts) error {
		reply, err = timeouts.Exchange(b.client, request, content.Size(), newBody)
		return err
	})
	return reply, err
}

func bodyOf(body string) *io.SectionReader {
	return io.NewSectionReader(strings.NewReader(body), 0, int64(len(body)))
}
