package simulation

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

// apiLink is one manager's way to the API server.
type apiLink struct {
	*kubefake.Connection
	// onRejection is called when a quota has refused a pod, with admission's message.
	onRejection func(message string)
	// onWriteEnded is called after each write to pods and Secrets, with what the manager learns of it.
	onWriteEnded func(request *http.Request, hasSucceeded bool)

	mu sync.Mutex
	// cuts counts the faults that keep the link down.
	cuts int
	// onWrite is called once, after writesLeft more writes to pods and Secrets have been carried out.
	onWrite    func()
	writesLeft int
	// lastFailedWrite is when a write to a pod or Secret has last met a fault.
	lastFailedWrite time.Time
}

// lastTrouble returns when writes were last known to fail.
func (l *apiLink) lastTrouble() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cuts > 0 {
		return time.Now()
	}
	return l.lastFailedWrite
}

func (l *apiLink) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cuts++
	l.Disconnect()
}

func (l *apiLink) restore() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cuts--; l.cuts == 0 {
		l.Reconnect()
	}
}

// afterWrites calls f once that many writes have landed, and before the manager has the last one's reply.
// Requests take no time here, so a fault that waits only for the clock would never come between two of them.
func (l *apiLink) afterWrites(count int, f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writesLeft = count
	l.onWrite = f
}

// RoundTrip implements http.RoundTripper.
func (l *apiLink) RoundTrip(request *http.Request) (response *http.Response, err error) {
	response, err = l.Connection.RoundTrip(request)
	l.TakeRequests() // only to free them
	isWrite := request.Method != http.MethodGet && !request.URL.Query().Has("dryRun") && strings.HasPrefix(request.URL.Path, "/api/v1/")
	if !isWrite {
		return response, err
	}
	defer func() { l.onWriteEnded(request, err == nil && response.StatusCode < http.StatusBadRequest) }()
	if err != nil || response.StatusCode >= http.StatusInternalServerError {
		l.mu.Lock()
		l.lastFailedWrite = time.Now()
		l.mu.Unlock()
	}
	if err != nil {
		return response, err
	}
	if response.StatusCode == http.StatusForbidden {
		body, _ := io.ReadAll(response.Body) // it is in memory
		response.Body = io.NopCloser(bytes.NewReader(body))
		l.onRejection(string(body))
	}
	if due := l.countWrite(); due != nil {
		due()
		return nil, syscall.ECONNRESET
	}
	return response, nil
}

func (l *apiLink) countWrite() (due func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.writesLeft--; l.writesLeft == 0 {
		return l.onWrite
	}
	return nil
}

// gitlabLink is one manager's way to GitLab.
type gitlabLink struct {
	server *gitlabsim.Server

	mu    sync.Mutex
	isCut bool
	conns []net.Conn
	// onJobAnswer is called when GitLab has sent a job, in place of the manager's reading it.
	onJobAnswer func()
}

// gitlabConn is a connection of a gitlabLink.
type gitlabConn struct {
	net.Conn
	link *gitlabLink
}

// Read implements net.Conn. Of a manager's requests, only one that gets a job is answered with 201.
func (c gitlabConn) Read(into []byte) (int, error) {
	count, err := c.Conn.Read(into)
	if !bytes.HasPrefix(into[:count], []byte("HTTP/1.1 201")) {
		return count, err
	}
	c.link.mu.Lock()
	due := c.link.onJobAnswer
	c.link.mu.Unlock()
	if due == nil {
		return count, err
	}
	due()
	return 0, syscall.ECONNRESET
}

// atJobAnswer has f called for each job that GitLab sends from now on, which then does not arrive. Nil ends that.
func (l *gitlabLink) atJobAnswer(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.onJobAnswer = f
}

func (l *gitlabLink) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := l.server.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isCut {
		_ = conn.Close()
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
	}
	l.conns = append(l.conns, conn)
	return gitlabConn{Conn: conn, link: l}, nil
}

func (l *gitlabLink) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.isCut = true
	for _, conn := range l.conns {
		_ = conn.Close()
	}
	l.conns = nil
}

func (l *gitlabLink) restore() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.isCut = false
}
