package tracing

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/berth-ci/berth/internal/backoff"
)

// client posts spans as OTLP over HTTP. It implements otlptrace.Client.
//
// The SDK's own clients link gRPC, even the one for HTTP. That makes the program 30% larger, also for managers that send no traces.
type client struct {
	settings
	http *http.Client
}

func newClient(s settings) *client {
	return &client{settings: s, http: &http.Client{
		Timeout:   s.timeout,
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: s.tls, ForceAttemptHTTP2: true},
		// A redirect would take the headers to another host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func (c *client) Start(context.Context) error { return nil }

func (c *client) Stop(context.Context) error {
	c.http.CloseIdleConnections()
	return nil
}

// UploadTraces tries until the receiver has taken or refused the spans, or ctx ends.
func (c *client) UploadTraces(ctx context.Context, spans []*tracepb.ResourceSpans) error {
	body, err := proto.Marshal(&tracepb.TracesData{ResourceSpans: spans}) // the same bytes as an ExportTraceServiceRequest
	if err != nil {
		return err
	}
	if c.gzip {
		var compressed bytes.Buffer
		writer := gzip.NewWriter(&compressed)
		_, err := writer.Write(body)
		if err := errors.Join(err, writer.Close()); err != nil {
			return err
		}
		body = compressed.Bytes()
	}
	return backoff.Retry(ctx, isTransient, func() error { return c.post(ctx, body) })
}

func (c *client) post(ctx context.Context, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = c.headers.Clone()
	request.Header.Set("Content-Type", "application/x-protobuf")
	if c.gzip {
		request.Header.Set("Content-Encoding", "gzip")
	}
	response, err := c.http.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err // the URL's query may have a key
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 == 2 {
		return nil
	}
	wait, _ := backoff.ParseRetryAfter(response.Header.Get("Retry-After"), time.Now())
	return &statusError{code: response.StatusCode, retryAfter: wait}
}

// statusError is a receiver's refusal. It implements backoff.Throttled.
type statusError struct {
	code       int
	retryAfter time.Duration
}

func (e *statusError) Error() string {
	return fmt.Sprintf("the receiver answered %d %s", e.code, http.StatusText(e.code))
}

func (e *statusError) RetryAfter() time.Duration { return e.retryAfter }

// isTransient reports whether OTLP allows another try: after no answer, and after four statuses.
func isTransient(err error) bool {
	refusal, isRefusal := errors.AsType[*statusError](err)
	retryable := []int{http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}
	return !isRefusal || slices.Contains(retryable, refusal.code)
}
