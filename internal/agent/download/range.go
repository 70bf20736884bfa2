package download

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
)

const (
	copyBufferSize = 128 << 10
	// minProgress is how much of a range must have arrived for a broken connection to be replaced at once.
	minProgress = 64 << 10
)

// A Version tells one content of an object from another.
type Version struct {
	// ETag is empty unless the server gave a strong one.
	ETag string
	// Modified is zero if the server did not say.
	Modified time.Time
}

// VersionOf returns the version in the headers of an answer.
func VersionOf(header http.Header) Version {
	var version Version
	if tag := header.Get("ETag"); !strings.HasPrefix(tag, "W/") {
		version.ETag = tag
	}
	version.Modified, _ = http.ParseTime(header.Get("Last-Modified"))
	return version
}

// span is the part of a range that has yet to arrive.
type span struct{ next, end int64 }

// answer is what the headers of a 200 or a 206 say.
type answer struct {
	version Version
	// request is the last after any redirects.
	request *http.Request
	isRange bool
	// start is the offset of the body in the object. The size is the whole object's, or negative if it is not known.
	start, size int64
}

func parseAnswer(response *http.Response) (answer, error) {
	a := answer{version: VersionOf(response.Header), request: response.Request, size: response.ContentLength}
	if response.StatusCode != http.StatusPartialContent {
		return a, nil
	}
	a.isRange = true
	var last int64
	header := response.Header.Get("Content-Range")
	if _, err := fmt.Sscanf(header, "bytes %d-%d/%d", &a.start, &last, &a.size); err != nil || a.start < 0 || a.size <= a.start {
		return a, fmt.Errorf("the server answered with the Content-Range %.100q", header)
	}
	return a, nil
}

// fetch downloads one range. Each try goes on where the last one ended.
func (d *Download) fetch(ctx context.Context, s *span) error {
	if err := d.pool.connections.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.pool.connections.Release(1)
	try := func(timeouts gitlab.Timeouts) error {
		for {
			before := s.next
			err := d.request(ctx, timeouts, s)
			canResume := s.next-before >= minProgress && d.first.isRange
			if !canResume || !gitlab.Transient(err) || ctx.Err() != nil {
				return err
			}
		}
	}
	if d.source.Retry == nil {
		return try(gitlab.DefaultTimeouts())
	}
	return d.source.Retry(ctx, try)
}

// request asks once for a span, and writes what arrives. A server that ignores the range sends the whole object.
func (d *Download) request(ctx context.Context, timeouts gitlab.Timeouts, s *span) error {
	response, err := timeouts.Open(d.source.Client, d.rangeRequest(ctx, *s))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	got, err := parseAnswer(response)
	if err != nil {
		return err
	}
	if d.first == nil {
		d.begin(ctx, got)
		s.end = firstEnd(got)
	}
	if got.version.ETag != d.first.version.ETag || got.size >= 0 && d.first.size >= 0 && got.size != d.first.size {
		return ErrReplaced
	}
	if got.start > s.next {
		return fmt.Errorf("the server answered with the bytes from %d, and was asked for those from %d", got.start, s.next)
	}
	if _, err := io.CopyN(io.Discard, response.Body, s.next-got.start); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	written, err := io.CopyBuffer(io.NewOffsetWriter(d.File, s.next), io.LimitReader(response.Body, s.end-s.next), make([]byte, copyBufferSize))
	s.next += written
	if err == nil && s.next < s.end && d.first.size >= 0 {
		return gitlab.NewNetworkError(got.request, io.ErrUnexpectedEOF)
	}
	return err
}

// firstEnd returns where the first range ends, now that the server has answered.
func firstEnd(first answer) int64 {
	switch {
	case first.isRange:
		return min(minRangeSize, first.size)
	case first.size >= 0:
		return first.size
	}
	return math.MaxInt64
}

// rangeRequest returns the request for a span. After the first, it goes straight to where that one was redirected.
func (d *Download) rangeRequest(ctx context.Context, s span) *http.Request {
	request := d.source.Request.Clone(ctx)
	if d.first != nil {
		request = d.first.request.Clone(ctx)
		request.Header.Del("If-None-Match")
	}
	if !d.source.InOnePiece {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", s.next, s.end-1))
	}
	return request
}
