// Package store moves a cache's archive to and from its bucket, by what the manager has signed.
package store

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const (
	// A cache only saves time, so its tries are few.
	tries = 3
	// partSize is the least. It grows so that there are no more than mostParts, which is S3's limit.
	partSize    = 32 << 20
	mostParts   = 10_000
	partsAtOnce = 4
	// largestS3Put is the most that S3 takes in one request.
	largestS3Put = 5 << 30
)

// Download fills the writer that start returns, which it calls again for each try.
func Download(ctx context.Context, client *http.Client, object job.CacheObject, start func() (io.Writer, error)) error {
	request, err := object.Request(ctx, http.MethodGet)
	if err != nil {
		return err
	}
	return persist(ctx, func() error {
		w, err := start()
		if err != nil {
			return err
		}
		return gitlab.Receive(client, request, w)
	})
}

// Upload sends a large archive in parts, where the object allows that. It holds none of it in memory.
func Upload(ctx context.Context, client *http.Client, object job.CacheObject, content *io.SectionReader) error {
	switch large := content.Size() > partSize; {
	case large && object.Keys != nil:
		return multipart{client, object}.upload(ctx, content)
	case large && object.TakesBlocks:
		return uploadBlocks(ctx, client, object, content)
	}
	request, err := object.Request(ctx, http.MethodPut)
	if err != nil {
		return err
	}
	if _, _, err = send(client, request, content); err != nil && content.Size() > largestS3Put && request.URL.Query().Has("X-Amz-Signature") {
		return fmt.Errorf("%w; S3 takes an archive over 5 GB only if the runner sets RoleARN", err)
	}
	return err
}

func persist(ctx context.Context, call func() error) error {
	left := tries
	return backoff.Retry(ctx, func(err error) bool { left--; return left > 0 && gitlab.Transient(err) }, call)
}

func send(client *http.Client, request *http.Request, content *io.SectionReader) (header http.Header, body []byte, err error) {
	err = persist(request.Context(), func() error {
		header, body, err = gitlab.Exchange(client, request, content.Size(), func() io.Reader { return io.NewSectionReader(content, 0, content.Size()) })
		return err
	})
	return header, body, err
}

func text(body string) *io.SectionReader {
	return io.NewSectionReader(strings.NewReader(body), 0, int64(len(body)))
}

// inParts sends a few parts at once, and returns what each send did, in order.
func inParts(ctx context.Context, content *io.SectionReader, send func(ctx context.Context, number int, part *io.SectionReader) (string, error)) ([]string, error) {
	size := max(partSize, content.Size()/mostParts+1)
	results := make([]string, (content.Size()+size-1)/size)
	senders, ctx := errgroup.WithContext(ctx)
	senders.SetLimit(partsAtOnce)
	for i := range results {
		senders.Go(func() (err error) {
			offset := int64(i) * size
			results[i], err = send(ctx, i+1, io.NewSectionReader(content, offset, min(size, content.Size()-offset)))
			return err
		})
	}
	return results, senders.Wait()
}
