//go:build e2e && release

package e2e

import (
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"time"
)

const (
	linkLatency        = 20 * time.Millisecond
	linkBytesPerSecond = 50e6
)

// link makes a server seem far away. Once it is slow, each request waits for linkLatency, and its bytes move at linkBytesPerSecond.
type link struct{ isSlow atomic.Bool }

func (l *link) carry(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if l.isSlow.Load() {
			time.Sleep(linkLatency)
			r.Body = &slowBody{ReadCloser: r.Body}
			w = &slowResponse{ResponseWriter: w}
		}
		next.ServeHTTP(w, r)
	})
}

// pacer holds a transfer to the link's speed. A pause earns it no more than a few milliseconds' credit.
type pacer struct{ due time.Time }

func (p *pacer) wait(bytes int) {
	const credit = 5 * time.Millisecond
	if earliest := time.Now().Add(-credit); p.due.Before(earliest) {
		p.due = earliest
	}
	p.due = p.due.Add(time.Duration(float64(bytes) / linkBytesPerSecond * float64(time.Second)))
	time.Sleep(time.Until(p.due))
}

type slowBody struct {
	io.ReadCloser
	pacer
}

func (b *slowBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.wait(n)
	return n, err
}

type slowResponse struct {
	http.ResponseWriter
	pacer
}

func (r *slowResponse) Write(p []byte) (int, error) {
	written := 0
	for piece := range slices.Chunk(p, 128<<10) {
		r.wait(len(piece))
		n, err := r.ResponseWriter.Write(piece)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

func (r *slowResponse) Unwrap() http.ResponseWriter { return r.ResponseWriter }
