package gitlab

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"time"
)

// Timeouts say when a transfer is given up. One of any size may take any time, as long as it moves.
type Timeouts struct {
	// Stall is how long no byte may move.
	Stall time.Duration
	// Answer is the wait after an upload's last byte. It grows by PerMiB, for a server that indexes and stores before it answers.
	Answer, PerMiB time.Duration
}

// DefaultTimeouts are those of Send, Exchange, Receive and artifacts.
func DefaultTimeouts() Timeouts {
	return Timeouts{Stall: 20 * time.Second, Answer: 20 * time.Second, PerMiB: 4 * time.Second}
}

// Stalled reports whether a call was given up because the server was silent.
func Stalled(err error) bool {
	failure, ok := errors.AsType[*NetworkError](err)
	if !ok {
		return false
	}
	cause, ok := errors.AsType[net.Error](failure.Err)
	return errors.Is(err, errNoAnswer) || ok && cause.Timeout()
}

// maxReply bounds what Exchange keeps of an answer.
const maxReply = 1 << 20

// TransferReply is a 2xx answer that is not a web page.
type TransferReply struct {
	Code   int
	Header http.Header
	Body   []byte
}

// UnknownSize is the size of an upload that is sent in HTTP chunks, since it is still being written.
const UnknownSize = -1

// Send makes an upload of size bytes, each reading of which body starts afresh. It gives up on a stall.
func Send(client *http.Client, request *http.Request, size int64, body func() io.Reader) error {
	_, _, err := Exchange(client, request, size, body)
	return err
}

// Exchange is Send for a request whose answer matters.
func Exchange(client *http.Client, request *http.Request, size int64, body func() io.Reader) (http.Header, []byte, error) {
	reply, err := DefaultTimeouts().Exchange(client, request, size, body)
	return reply.Header, reply.Body, err
}

// Receive makes a download into w. It gives up on a stall. An error of w is returned as it is.
func Receive(client *http.Client, request *http.Request, w io.Writer) error {
	response, err := DefaultTimeouts().Open(client, request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(w, response.Body)
	return err
}

// Exchange is the function of that name, with these timeouts.
func (t Timeouts) Exchange(client *http.Client, request *http.Request, size int64, body func() io.Reader) (TransferReply, error) {
	request, timer, stop := t.withStallTimer(request)
	defer stop()
	request.ContentLength = size
	if size != 0 {
		request.GetBody = func() (io.ReadCloser, error) {
			return io.NopCloser(&uploadBody{source: body(), timer: timer, timeouts: t}), nil
		}
		request.Body, _ = request.GetBody()
	}
	response, err := client.Do(request)
	if err != nil {
		return TransferReply{}, NewNetworkError(request, err)
	}
	defer discard(response)
	if response.StatusCode/100 != 2 {
		return TransferReply{}, NewStatusError(response)
	}
	reply, err := readStart(&progressReader{source: response.Body, timer: timer, stall: t.Stall}, maxReply)
	if err != nil {
		return TransferReply{}, NewNetworkError(request, err)
	}
	return TransferReply{response.StatusCode, response.Header, reply}, nil
}

// Open begins a download. The answer is a 200 that is no web page, or a 206 to a request for a range.
// Its body fails with a *NetworkError, on a stall too. The caller closes it.
func (t Timeouts) Open(client *http.Client, request *http.Request) (*http.Response, error) {
	request, timer, stop := t.withStallTimer(request)
	response, err := client.Do(request)
	if err != nil {
		stop()
		return nil, NewNetworkError(request, err)
	}
	body := &downloadBody{
		source:  &progressReader{source: response.Body, timer: timer, stall: t.Stall},
		request: request,
		closer:  response.Body,
		stop:    stop,
	}
	response.Body = body
	if err := body.check(response); err != nil {
		_ = body.Close()
		return nil, err
	}
	return response, nil
}

// downloadBody is the body of an answer to Open.
type downloadBody struct {
	source  io.Reader
	request *http.Request
	closer  io.Closer
	stop    func()
}

// check returns why an answer is not the download. A range is not checked for HTML, since an archive may hold some.
func (b *downloadBody) check(response *http.Response) error {
	if response.StatusCode == http.StatusPartialContent && b.request.Header.Get("Range") != "" {
		return nil
	}
	if response.StatusCode/100 != 2 {
		return NewStatusError(response)
	}
	start, err := readStart(b.source, sniffSize)
	if err != nil {
		return NewNetworkError(b.request, err)
	}
	if response.StatusCode != http.StatusOK {
		return NewStatusError(response)
	}
	b.source = io.MultiReader(bytes.NewReader(start), b.source)
	return nil
}

func (b *downloadBody) Read(buffer []byte) (int, error) {
	n, err := b.source.Read(buffer)
	if err != nil && err != io.EOF {
		return n, NewNetworkError(b.request, err)
	}
	return n, err
}

func (b *downloadBody) Close() error {
	defer b.stop()
	return b.closer.Close()
}

// withStallTimer returns a copy of the request that is cancelled when the timer fires.
func (t Timeouts) withStallTimer(request *http.Request) (_ *http.Request, timer *time.Timer, stop func()) {
	ctx, cancel := context.WithCancelCause(request.Context())
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { limitUnsent(got.Conn) }})
	timer = time.AfterFunc(t.Stall, func() { cancel(errNoAnswer) })
	return request.WithContext(ctx), timer, func() {
		timer.Stop()
		cancel(nil)
	}
}

// progressReader resets a stall timer with every read.
type progressReader struct {
	source io.Reader
	timer  *time.Timer
	stall  time.Duration
}

func (p *progressReader) Read(buffer []byte) (int, error) {
	n, err := p.source.Read(buffer)
	p.timer.Reset(p.stall)
	return n, err
}

// uploadBody resets a stall timer with every read. The timer stands still during the read, which may wait for a file that is being packed.
type uploadBody struct {
	source   io.Reader
	timer    *time.Timer
	timeouts Timeouts
	sent     int64
}

func (u *uploadBody) Read(buffer []byte) (int, error) {
	u.timer.Stop()
	n, err := u.source.Read(buffer)
	u.sent += int64(n)
	wait := u.timeouts.Stall
	if err == io.EOF {
		wait = u.timeouts.Answer + time.Duration(u.sent>>20)*u.timeouts.PerMiB
	}
	u.timer.Reset(wait)
	return n, err
}
