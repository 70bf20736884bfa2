package gitlab

import (
	"context"
	"io"
	"net/http"
	"time"
)

const (
	// A transfer of any size may take any time, as long as it moves.
	stallTimeout = 20 * time.Second
	// slowestStore, in bytes a second, allows for a server that indexes and stores an upload before it answers.
	slowestStore = 256 << 10
)

// maxReply bounds what Exchange keeps of an answer.
const maxReply = 1 << 20

// Send makes an upload of size bytes, each reading of which body starts afresh. It gives up on a stall.
func Send(client *http.Client, request *http.Request, size int64, body func() io.Reader) error {
	_, _, err := Exchange(client, request, size, body)
	return err
}

// Exchange is Send for a request whose answer matters.
func Exchange(client *http.Client, request *http.Request, size int64, body func() io.Reader) (http.Header, []byte, error) {
	request, watchdog, stop := watched(request)
	defer stop()
	if request.ContentLength = size; size > 0 {
		afterEnd := stallTimeout + time.Duration(size/slowestStore)*time.Second
		request.GetBody = func() (io.ReadCloser, error) {
			return io.NopCloser(&progress{source: body(), watchdog: watchdog, afterEnd: afterEnd}), nil
		}
		request.Body, _ = request.GetBody()
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, nil, NewNetworkError(request, err)
	}
	defer discard(response)
	if response.StatusCode/100 != 2 {
		return nil, nil, NewStatusError(response)
	}
	reply, err := io.ReadAll(io.LimitReader(&progress{source: response.Body, watchdog: watchdog, afterEnd: stallTimeout}, maxReply))
	if err != nil {
		return nil, nil, NewNetworkError(request, err)
	}
	return response.Header, reply, nil
}

// Receive makes a download into w. It gives up on a stall. An error of w is returned as it is.
func Receive(client *http.Client, request *http.Request, w io.Writer) error {
	request, watchdog, stop := watched(request)
	defer stop()
	response, err := client.Do(request)
	if err != nil {
		return NewNetworkError(request, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return NewStatusError(response)
	}
	source := &progress{source: response.Body, watchdog: watchdog, afterEnd: stallTimeout}
	if _, err = io.Copy(w, source); source.err != nil {
		return NewNetworkError(request, source.err)
	}
	return err
}

// watched returns a request that is cancelled when the timer fires.
func watched(request *http.Request) (_ *http.Request, watchdog *time.Timer, stop func()) {
	ctx, cancel := context.WithCancelCause(request.Context())
	watchdog = time.AfterFunc(stallTimeout, func() { cancel(errNoAnswer) })
	return request.WithContext(ctx), watchdog, func() {
		watchdog.Stop()
		cancel(nil)
	}
}

// progress puts off a watchdog with every read.
type progress struct {
	source   io.Reader
	watchdog *time.Timer
	afterEnd time.Duration
	err      error
}

func (p *progress) Read(buffer []byte) (int, error) {
	n, err := p.source.Read(buffer)
	switch err {
	case nil:
		p.watchdog.Reset(stallTimeout)
	case io.EOF:
		p.watchdog.Reset(p.afterEnd)
	default:
		p.err = err
	}
	return n, err
}
