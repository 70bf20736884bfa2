package session

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/berth-ci/berth/internal/backoff"
)

// The subprotocols. Each message is bytes of the terminal: as they are in a binary message, or as base64 in a text one. Neither can resize it.
const (
	binaryProtocol = "terminal.gitlab.com"
	base64Protocol = "base64.terminal.gitlab.com"
)

const (
	// pingInterval keeps proxies from closing an idle connection.
	pingInterval = 30 * time.Second
	// silenceTimeout ends a connection that answers no ping, so that it does not keep the next one out.
	silenceTimeout = 3 * pingInterval
	// closeTimeout is how long a client has to take the last messages.
	closeTimeout = 5 * time.Second
)

// connection is a client's WebSocket.
type connection struct {
	socket *websocket.Conn
	// inputEnded is closed when copyInput returns.
	inputEnded chan struct{}
	writing    sync.Mutex
}

// upgrade accepts a WebSocket. If it fails, it has answered the request.
func upgrade(w http.ResponseWriter, r *http.Request) (*connection, error) {
	upgrader := websocket.Upgrader{Subprotocols: []string{binaryProtocol, base64Protocol}}
	socket, err := upgrader.Upgrade(w, r, nil)
	if err != nil {
		return nil, err
	}
	c := &connection{socket: socket, inputEnded: make(chan struct{})}
	socket.SetPongHandler(func(string) error { return c.extendReadDeadline() })
	return c, nil
}

func (c *connection) extendReadDeadline() error {
	return c.socket.SetReadDeadline(time.Now().Add(silenceTimeout))
}

// copyInput copies what the user types, until the client has gone or sends what is not in its subprotocol.
func (c *connection) copyInput(keyboard io.Writer) {
	defer close(c.inputEnded)
	buffer := make([]byte, 4<<10)
	for c.extendReadDeadline() == nil {
		_, message, err := c.socket.NextReader()
		if err != nil {
			return
		}
		if c.socket.Subprotocol() == base64Protocol {
			message = base64.NewDecoder(base64.StdEncoding, message)
		}
		if _, err := io.CopyBuffer(keyboard, message, buffer); err != nil {
			return
		}
	}
}

// Write sends the shell's output. It waits for a slow client, so nothing piles up.
// If the client has gone, that is no error of the shell's: the output is dropped, and copyInput ends.
func (c *connection) Write(output []byte) (int, error) {
	kind, message := websocket.BinaryMessage, output
	if c.socket.Subprotocol() == base64Protocol {
		kind, message = websocket.TextMessage, base64.StdEncoding.AppendEncode(nil, output)
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.socket.WriteMessage(kind, message) != nil {
		_ = c.socket.Close()
	}
	return len(output), nil
}

// ping pings the client until ctx ends. If it cannot, it closes the connection and returns.
func (c *connection) ping(ctx context.Context) {
	for backoff.Sleep(ctx, pingInterval) {
		if c.socket.WriteControl(websocket.PingMessage, nil, time.Now().Add(silenceTimeout)) != nil {
			_ = c.socket.Close()
			return
		}
	}
}

// close shows the user the reason, since Workhorse does not pass on that of a close frame, and closes the connection.
func (c *connection) close(reason error) {
	defer c.socket.Close()
	defer time.AfterFunc(closeTimeout, func() { _ = c.socket.Close() }).Stop()
	_, _ = fmt.Fprintf(c, "\r\nTerminal closed: %v.\r\n", reason)
	_ = c.socket.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""), time.Time{})
	<-c.inputEnded // the client answers with its own close frame
}
