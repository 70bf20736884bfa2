// Package store moves a cache's archive to and from its bucket, with the URLs and keys that the manager has signed.
package store

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const (
	// minPartSize is the usual size of a part. Parts grow so that there are no more than maxParts, which is S3's limit.
	minPartSize     = 32 << 20
	maxParts        = 10_000
	concurrentParts = 4
	// maxS3Put is the most that S3 takes in one request.
	maxS3Put = 5 << 30
)

// A Bucket is one job's use of its cache bucket. It remembers an outage, so that the job waits for it only once.
type Bucket struct {
	client *http.Client
	down   atomic.Bool
}

// New returns a bucket that is taken to be up.
func New(client *http.Client) *Bucket { return &Bucket{client: client} }

// Download writes an object to the writer that start returns. It calls start again for each try.
func (b *Bucket) Download(ctx context.Context, object job.CacheObject, start func() (io.Writer, error)) error {
	request, err := object.Request(ctx, http.MethodGet)
	if err != nil {
		return err
	}
	return b.retry(ctx, func(timeouts gitlab.Timeouts) error {
		w, err := start()
		if err != nil {
			return err
		}
		return timeouts.Receive(b.client, request, w)
	})
}

// Upload stores an archive, in parts if it is large and the object allows that. It holds none of it in memory.
func (b *Bucket) Upload(ctx context.Context, object job.CacheObject, content *io.SectionReader) error {
	large := content.Size() > minPartSize
	switch {
	case large && object.Keys != nil:
		return multipart{b, object}.upload(ctx, content)
	case large && object.TakesBlocks:
		if err := b.uploadBlocks(ctx, object, content); !hasOtherBlocks(err) {
			return err
		}
	}
	request, err := object.Request(ctx, http.MethodPut)
	if err != nil {
		return err
	}
	_, err = b.send(request, content)
	if err != nil && content.Size() > maxS3Put && request.URL.Query().Has("X-Amz-Signature") {
		return fmt.Errorf("%w; S3 takes an archive over 5 GB only if the runner sets RoleARN", err)
	}
	return err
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

// partSender sends one part, counted from 1, and returns its entry for the list that completes the upload.
type partSender func(ctx context.Context, number int, part *io.SectionReader) (string, error)

// sendInParts calls send for each part of the content, a few at once, and returns the results in order.
func sendInParts(ctx context.Context, content *io.SectionReader, send partSender) ([]string, error) {
	size := max(minPartSize, content.Size()/maxParts+1)
	results := make([]string, (content.Size()+size-1)/size)
	senders, ctx := errgroup.WithContext(ctx)
	senders.SetLimit(concurrentParts)
	for i := range results {
		senders.Go(func() (err error) {
			offset := int64(i) * size
			part := io.NewSectionReader(content, offset, min(size, content.Size()-offset))
			results[i], err = send(ctx, i+1, part)
			return err
		})
	}
	return results, senders.Wait()
}
