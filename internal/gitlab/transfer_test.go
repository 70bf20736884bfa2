package gitlab_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
)

// overPipe returns a request and a client whose peer, once it has the request's first bytes, is played by script.
// A pipe has no buffer and no socket, so the test's clock can be a fake.
func overPipe(t *testing.T, method string, script func(peer net.Conn)) (*http.Client, *http.Request) {
	near, far := net.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = far.Read(make([]byte, 64<<10))
		script(far)
	}()
	t.Cleanup(func() {
		far.Close()
		<-done
	})
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+hiddenHost+"/object?signature=SECRET", nil)
	check(t, err)
	dial := func(context.Context, string, string) (net.Conn, error) { return near, nil }
	return &http.Client{Transport: &http.Transport{DialContext: dial}}, request
}

// pauses are those of a peer between two steps of a transfer, with the error that each should cause.
var pauses = map[time.Duration]string{15 * time.Second: "", time.Minute: "no answer in time"}

func wantOutcome(t *testing.T, err error, want string) {
	t.Helper()
	if want == "" {
		check(t, err)
		return
	}
	wantError(t, err, want)
	equal(t, gitlab.Transient(err), true)
}

func TestDownloadMayBeSlowButMustNotStall(t *testing.T) {
	for pause, want := range pauses {
		synctest.Test(t, func(t *testing.T) {
			client, request := overPipe(t, http.MethodGet, func(peer net.Conn) {
				_, _ = io.WriteString(peer, "HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\n")
				for range 10 {
					time.Sleep(pause)
					_, _ = io.WriteString(peer, "x")
				}
			})
			wantOutcome(t, gitlab.Receive(client, request, io.Discard), want)
		})
	}
}

func TestUploadMayBeSlowButMustNotStall(t *testing.T) {
	const size = 1 << 20
	for pause, want := range pauses {
		synctest.Test(t, func(t *testing.T) {
			client, request := overPipe(t, http.MethodPut, func(peer net.Conn) {
				for range 10 {
					time.Sleep(pause)
					_, _ = io.CopyN(io.Discard, peer, size/16)
				}
				go func() { _, _ = io.Copy(io.Discard, peer) }()
				time.Sleep(pause)
				_, _ = io.WriteString(peer, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
			})
			wantOutcome(t, gitlab.Send(client, request, size, func() io.Reader { return strings.NewReader(strings.Repeat("x", size)) }), want)
		})
	}
}

func TestDownloadTellsABrokenConnectionFromABrokenWriter(t *testing.T) {
	job := stub(t, answer(http.StatusOK, http.Header{"Content-Length": {"9999"}}, strings.Repeat("start", 200))).Job(1, jobToken)
	wantOutcome(t, downloadArtifacts(t, job, io.Discard, false), "unexpected EOF")

	reader, closed := io.Pipe()
	reader.Close()
	if err := downloadArtifacts(t, job, closed, false); !errors.Is(err, io.ErrClosedPipe) || gitlab.Transient(err) {
		t.Errorf("got %v, want the writer's own error", err)
	}
}

// A socket's buffers can hold megabytes. On a slow link, an upload that filled them would seem to stall while they drain.
func TestUploadIsNotReadFarAheadOfTheServer(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0") // it never reads
	check(t, err)
	defer listener.Close()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, "http://"+listener.Addr().String(), nil)
	check(t, err)

	var body countingReader
	timeouts := gitlab.Timeouts{Stall: 200 * time.Millisecond}
	_, err = timeouts.Exchange(&http.Client{Transport: &http.Transport{}}, request, 1<<30, func() io.Reader { return &body })
	equal(t, gitlab.Stalled(err), true)
	if read := body.read.Load(); read > 1<<20 {
		t.Errorf("%d bytes were read, although the server took none", read)
	}
}

// countingReader never ends.
type countingReader struct{ read atomic.Int64 }

func (r *countingReader) Read(buffer []byte) (int, error) {
	r.read.Add(int64(len(buffer)))
	return len(buffer), nil
}

func TestAWebPageIsNotTheAnswerToATransfer(t *testing.T) {
	for _, page := range []string{
		"<!DOCTYPE html><title>Sign in</title>", "\ufeff\n <HTML lang=en>", "<h1>Blocked</h1>", `<meta http-equiv="refresh">`,
		`<?xml version="1.0"?><html xmlns="http://www.w3.org/1999/xhtml">`,
	} {
		for _, code := range []int{http.StatusOK, http.StatusCreated, http.StatusNonAuthoritativeInfo} {
			job := stub(t, answer(code, http.Header{"Content-Type": {"application/octet-stream"}}, page)).Job(1, jobToken)
			var written strings.Builder
			wantOutcome(t, job.UploadArtifact(t.Context(), archive("zip")), "a web page")
			wantOutcome(t, downloadArtifacts(t, job, &written, false), "a web page")
			equal(t, written.String(), "")
		}
	}
}

func TestOnlyA201MeansThatAnArtifactIsStored(t *testing.T) {
	for code, want := range map[int]string{http.StatusCreated: "", http.StatusOK: "not GitLab's", http.StatusNoContent: "not GitLab's"} {
		wantOutcome(t, stub(t, answer(code, nil, "")).Job(1, jobToken).UploadArtifact(t.Context(), archive("zip")), want)
	}
}

func TestABucketsContentTypeDoesNotMatter(t *testing.T) {
	for _, body := range []string{"", "PK\x03\x04<html>", `<?xml version="1.0"?><InitiateMultipartUploadResult/>`} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, serve(t, answer(http.StatusOK, http.Header{"Content-Type": {"text/html"}}, body)), nil)
		check(t, err)
		var written strings.Builder
		check(t, gitlab.Send(http.DefaultClient, request, 1, func() io.Reader { return strings.NewReader("x") }))
		check(t, gitlab.Receive(http.DefaultClient, request, &written))
		equal(t, written.String(), body)
	}
}
