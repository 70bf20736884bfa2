package store

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ci/berth/internal/agent/spool"
)

const (
	// partSize is the same for all parts but the last, as some S3 servers demand.
	partSize = 32 << 20
	// maxParts is S3's limit.
	maxParts        = 10_000
	concurrentParts = 4
)

var errTooManyParts = fmt.Errorf("the archive is larger than %d GiB, which is the limit", maxParts*partSize>>30)

// partSender sends one part, counted from 1, and returns its entry for the list that completes the upload.
type partSender func(ctx context.Context, number int, part *io.SectionReader) (string, error)

// sendInParts calls send for each part of the content as soon as that has been written, a few at once. It returns the results in order.
func sendInParts(ctx context.Context, content *spool.File, send partSender) ([]string, error) {
	results := make([]string, maxParts)
	senders, ctx := errgroup.WithContext(ctx)
	senders.SetLimit(concurrentParts)
	for count := 0; ; count++ {
		start := int64(count) * partSize
		end, err := content.Await(start + partSize)
		if end > start && count == maxParts {
			err = errTooManyParts
		}
		if err = cmp.Or(err, ctx.Err()); err != nil || end <= start {
			sendErr := senders.Wait()
			return results[:count], cmp.Or(sendErr, err)
		}
		senders.Go(func() (err error) {
			results[count], err = send(ctx, count+1, io.NewSectionReader(content, start, end-start))
			return err
		})
	}
}
