// Package sessiontest connects to a web terminal as GitLab's Workhorse does.
package sessiontest

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/berth-ci/berth/internal/gitlab"
)

// The subprotocols. GitLab asks for the first.
const (
	Binary = "terminal.gitlab.com"
	Base64 = "base64.terminal.gitlab.com"
)

// patience bounds every wait.
const patience = 2 * time.Minute

// Client is an open terminal.
type Client struct {
	Socket *websocket.Conn
	t      *testing.T
	// unread is the output that no Await has matched yet.
	unread string
}

// Dial asks for the session's terminal, and returns the status of the answer. The client is nil unless that is 101.
func Dial(t *testing.T, session gitlab.Session, subprotocol string) (*Client, int) {
	t.Helper()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(session.Certificate))
	dialer := websocket.Dialer{Subprotocols: []string{subprotocol}, TLSClientConfig: &tls.Config{RootCAs: roots}, HandshakeTimeout: patience}
	socket, response, err := dialer.Dial(strings.Replace(session.URL, "https:", "wss:", 1)+"/exec", http.Header{"Authorization": {session.Authorization}})
	if response == nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if err != nil {
		return nil, response.StatusCode
	}
	t.Cleanup(func() { _ = socket.Close() })
	if socket.Subprotocol() != subprotocol {
		t.Fatalf("the server chose the subprotocol %q", socket.Subprotocol())
	}
	return &Client{Socket: socket, t: t}, response.StatusCode
}

// Connect opens the session's terminal. It tries again while the server has not yet seen the last connection end, or the job start.
func Connect(t *testing.T, session gitlab.Session, subprotocol string) *Client {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		client, status := Dial(t, session, subprotocol)
		if client != nil {
			return client
		}
		mayOpenLater := status == http.StatusLocked || status == http.StatusServiceUnavailable
		if !mayOpenLater || time.Now().After(deadline) {
			t.Fatalf("connecting to the terminal: got status %d", status)
		}
	}
}

// ExpectRefusal fails the test unless a request for the terminal gets that status.
func ExpectRefusal(t *testing.T, session gitlab.Session, want int) {
	t.Helper()
	if _, status := Dial(t, session, Binary); status != want {
		t.Fatalf("got status %d, want %d", status, want)
	}
}

// Type sends keys.
func (c *Client) Type(keys string) {
	c.t.Helper()
	kind, message := websocket.BinaryMessage, []byte(keys)
	if c.Socket.Subprotocol() == Base64 {
		kind, message = websocket.TextMessage, base64.StdEncoding.AppendEncode(nil, message)
	}
	if err := c.Socket.WriteMessage(kind, message); err != nil {
		c.t.Fatal(err)
	}
}

// Await reads until the output matches a regular expression, and returns the match and its groups.
func (c *Client) Await(pattern string) []string {
	c.t.Helper()
	expression := regexp.MustCompile(pattern)
	for {
		if match := expression.FindStringSubmatch(c.unread); match != nil {
			_, c.unread, _ = strings.Cut(c.unread, match[0])
			return match
		}
		if err := c.read(); err != nil {
			c.t.Fatalf("waiting for %q: %v, after %q", pattern, err, c.unread)
		}
	}
}

// AwaitClose reads until the server closes the connection, and returns the rest of the output.
func (c *Client) AwaitClose() string {
	c.t.Helper()
	for {
		err := c.read()
		if websocket.IsCloseError(err, websocket.CloseNormalClosure, websocket.CloseAbnormalClosure) || errors.Is(err, syscall.ECONNRESET) {
			return c.unread
		}
		if err != nil {
			c.t.Fatalf("waiting for the terminal to close: %v, after %q", err, c.unread)
		}
	}
}

func (c *Client) read() error {
	_ = c.Socket.SetReadDeadline(time.Now().Add(patience))
	kind, message, err := c.Socket.ReadMessage()
	if err != nil {
		return err
	}
	isText := kind == websocket.TextMessage
	if isText != (c.Socket.Subprotocol() == Base64) {
		c.t.Fatalf("got a message of type %d with %s", kind, c.Socket.Subprotocol())
	}
	if isText {
		message, err = base64.StdEncoding.AppendDecode(nil, message)
	}
	c.unread += string(message)
	return err
}

// Drop ends the connection with no close frame.
func (c *Client) Drop() { _ = c.Socket.Close() }
