// Package download fetches an archive into a file that can be read meanwhile. It uses parallel ranges where the server allows them.
package download

import (
	"context"
	"errors"
	"net/http"
	"os"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/berth-ci/berth/internal/agent/spool"
	"github.com/berth-ci/berth/internal/gitlab"
)

const (
	// minRangeSize is the size of the first range. The others grow so that there are no more than maxRanges, since each may be a call to GitLab's API.
	minRangeSize = 8 << 20
	maxRanges    = 32
	// concurrentRanges is for one download. They are taken in order, so the file's start is ready first.
	concurrentRanges = 8
)

// ErrReplaced means that the object was replaced during its download.
var ErrReplaced = errors.New("the object was replaced during its download")

// A Source is an object to download.
type Source struct {
	Client  *http.Client
	Request *http.Request
	// InOnePiece asks for no ranges. It is slower, but is one request, and no other writer can come between its parts.
	InOnePiece bool
	// Retry makes a call, and decides whether to repeat it. If it is nil, there is one try.
	Retry func(ctx context.Context, call func(gitlab.Timeouts) error) error
}

// A Pool limits the connections of all of a job's downloads together.
type Pool struct{ connections *semaphore.Weighted }

// NewPool returns a pool of that many connections.
func NewPool(connections int) *Pool { return &Pool{semaphore.NewWeighted(int64(connections))} }

// A Download is an object on its way. Reads of its File wait for their bytes, and fail if the download does.
type Download struct {
	*spool.File
	pool   *Pool
	source Source
	cancel context.CancelFunc
	ranges *errgroup.Group
	// answered is closed once first is set, or the download has failed without an answer.
	answered chan struct{}
	first    *answer
}

// Start begins a download into an empty file. Stop must be called before that is closed.
func (p *Pool) Start(ctx context.Context, source Source, file *os.File) *Download {
	d := &Download{File: spool.New(file), pool: p, source: source, answered: make(chan struct{})}
	ctx, d.cancel = context.WithCancel(ctx)
	d.ranges, ctx = errgroup.WithContext(ctx)
	d.ranges.SetLimit(concurrentRanges + 1) // and fetchRest
	d.ranges.Go(func() error { return d.fetch(ctx, &span{end: minRangeSize}) })
	go func() {
		d.Finish(d.ranges.Wait())
		if d.first == nil {
			close(d.answered)
		}
	}()
	return d
}

// Version waits for the server's first answer, and returns what that says of the object.
func (d *Download) Version() (Version, error) {
	<-d.answered
	if d.first == nil {
		_, err := d.AwaitAll()
		return Version{}, err
	}
	return d.first.version, nil
}

// Stop ends the download if it is not over, and waits until nothing writes to its file.
func (d *Download) Stop() {
	d.cancel()
	_, _ = d.AwaitAll()
}

// begin takes the server's first answer, and starts the ranges after the first.
func (d *Download) begin(ctx context.Context, first answer) {
	d.first = &first
	close(d.answered)
	if first.size >= 0 {
		d.SetSize(first.size)
	}
	if first.isRange && first.size > minRangeSize {
		d.ranges.Go(func() error {
			d.fetchRest(ctx, first.size)
			return nil
		})
	}
}

func (d *Download) fetchRest(ctx context.Context, size int64) {
	rangeSize := max(minRangeSize, size/maxRanges+1)
	for start := int64(minRangeSize); start < size; start += rangeSize {
		d.ranges.Go(func() error { return d.fetch(ctx, &span{next: start, end: min(start+rangeSize, size)}) })
	}
}
