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

// DefaultTimeouts are those of Send, Exchange and Receive.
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
	return DefaultTimeouts().Receive(client, request, w)
}

// Exchange is the function of that name, with these timeouts.
func (t Timeouts) Exchange(client *http.Client, request *http.Request, size int64, body func() io.Reader) (TransferReply, error) {
	request, timer, stop := t.withStallTimer(request)
	defer stop()
	request.ContentLength = size
	if size > 0 {
		afterEnd := t.Answer + time.Duration(size>>20)*t.PerMiB
		request.GetBody = func() (io.ReadCloser, error) {
			return io.NopCloser(&progressReader{source: body(), timer: timer, stall: t.Stall, afterEnd: afterEnd}), nil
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
	reply, err := readStart(&progressReader{source: response.Body, timer: timer, stall: t.Stall, afterEnd: t.Stall}, maxReply)
	if err != nil {
		return TransferReply{}, NewNetworkError(request, err)
	}
	return TransferReply{response.StatusCode, response.Header, reply}, nil
}

// Receive is the function of that name, with these timeouts.
func (t Timeouts) Receive(client *http.Client, request *http.Request, w io.Writer) error {
	request, timer, stop := t.withStallTimer(request)
	defer stop()
	response, err := client.Do(request)
	if err != nil {
		return NewNetworkError(request, err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return NewStatusError(response)
	}
	source := &progressReader{source: response.Body, timer: timer, stall: t.Stall, afterEnd: t.Stall}
	start, err := readStart(source, sniffSize)
	if err != nil {
		return NewNetworkError(request, err)
	}
	if response.StatusCode != http.StatusOK {
		return NewStatusError(response)
	}
	_, err = io.Copy(w, io.MultiReader(bytes.NewReader(start), source))
	if source.err != nil {
		return NewNetworkError(request, source.err)
	}
	return err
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
	source          io.Reader
	timer           *time.Timer
	stall, afterEnd time.Duration
	err             error
}

func (p *progressReader) Read(buffer []byte) (int, error) {
	n, err := p.source.Read(buffer)
	switch err {
	case nil:
		p.timer.Reset(p.stall)
	case io.EOF:
		p.timer.Reset(p.afterEnd)
	default:
		p.err = err
	}
	return n, err
}
