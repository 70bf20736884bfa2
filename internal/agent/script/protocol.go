package script

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

// frameKind says what a frame holds. A frame is its kind, a 32-bit length, and that many bytes.
type frameKind byte

const (
	// The helper sends these.
	frameRun frameKind = iota + 1
	frameStop
	// The build container sends these. It can only answer, never command.
	frameHello
	frameStdout
	frameStderr
	frameResult
	// The helper sends this last, with a time.Duration for which the build container is to stay.
	frameKeep
)

// ConnectInfo tells the build container how to reach the helper.
type ConnectInfo struct {
	// Addresses are tried in order.
	Addresses []Address
	// Key proves that the caller could read the shared volume.
	Key string
}

// Address is a network and an address on it, as package net takes them.
type Address struct{ Network, Name string }

// dial connects to the first address that answers.
func (i ConnectInfo) dial() (net.Conn, error) {
	failures := errors.New("the helper container cannot be reached")
	for _, address := range i.Addresses {
		conn, err := net.DialTimeout(address.Network, address.Name, 10*time.Second)
		if err == nil {
			return conn, nil
		}
		failures = errors.Join(failures, err)
	}
	return nil, failures
}

// User is the user and group that the build container runs as.
type User struct{ UID, GID int }

// helloMessage is the body of frameHello, the build container's first frame.
type helloMessage struct {
	Key string
	User
}

// resultMessage is the body of frameResult.
type resultMessage struct {
	Result
	Error string
}

// frameConn sends and receives frames on a connection. Any goroutine may send; only one receives.
type frameConn struct {
	conn     net.Conn
	maxFrame uint32
	sendMu   sync.Mutex
	buffer   []byte
}

func (c *frameConn) send(kind frameKind, body []byte) error {
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	header := binary.BigEndian.AppendUint32([]byte{byte(kind)}, uint32(len(body)))
	frame := net.Buffers{header, body}
	_, err := frame.WriteTo(c.conn)
	return err
}

func sendJSON[T helloMessage | Command | resultMessage | time.Duration](c *frameConn, kind frameKind, message T) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return c.send(kind, body)
}

// receive reads the next frame. Its body is valid until the next call.
func (c *frameConn) receive() (frameKind, []byte, error) {
	var header [5]byte
	if _, err := io.ReadFull(c.conn, header[:]); err != nil {
		return 0, nil, err
	}
	size := binary.BigEndian.Uint32(header[1:])
	if size > c.maxFrame {
		return 0, nil, fmt.Errorf("a frame of %d bytes is too large", size)
	}
	if int(size) > cap(c.buffer) {
		c.buffer = make([]byte, size)
	}
	_, err := io.ReadFull(c.conn, c.buffer[:size])
	return frameKind(header[0]), c.buffer[:size], err
}

// frameWriter sends each write, of at most chunkSize bytes, as one frame.
type frameWriter struct {
	conn *frameConn
	kind frameKind
}

func (w frameWriter) Write(p []byte) (int, error) { return len(p), w.conn.send(w.kind, p) }
