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

// A frame is a kind, a 32-bit length, and that many bytes.
type frameKind byte

const (
	// From the helper.
	frameRun frameKind = iota + 1
	frameStop
	// From the build container, which can only answer.
	frameHello
	frameStdout
	frameStderr
	frameResult
)

// ConnectInfo tells the build container where the helper listens, and proves that it could read the shared volume.
type ConnectInfo struct {
	// Addresses are tried in order.
	Addresses []Address
	Key       string
}

// Address is as package net takes it.
type Address struct{ Network, Name string }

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

// User is who the build container runs as.
type User struct{ UID, GID int }

type helloMessage struct {
	Key string
	User
}

type resultMessage struct {
	Result
	Error string
}

// frameConn is one end of the connection. Any goroutine may send; one receives.
type frameConn struct {
	conn     net.Conn
	maxFrame uint32
	sendMu   sync.Mutex
	buffer   []byte
}

func (w *frameConn) send(kind frameKind, body []byte) error {
	w.sendMu.Lock()
	defer w.sendMu.Unlock()
	header := binary.BigEndian.AppendUint32([]byte{byte(kind)}, uint32(len(body)))
	frame := net.Buffers{header, body}
	_, err := frame.WriteTo(w.conn)
	return err
}

func sendJSON[T helloMessage | Command | resultMessage](w *frameConn, kind frameKind, message T) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return w.send(kind, body)
}

// receive returns a body that is valid until the next call.
func (w *frameConn) receive() (frameKind, []byte, error) {
	var header [5]byte
	if _, err := io.ReadFull(w.conn, header[:]); err != nil {
		return 0, nil, err
	}
	size := binary.BigEndian.Uint32(header[1:])
	if size > w.maxFrame {
		return 0, nil, fmt.Errorf("a frame of %d bytes is too large", size)
	}
	if int(size) > cap(w.buffer) {
		w.buffer = make([]byte, size)
	}
	_, err := io.ReadFull(w.conn, w.buffer[:size])
	return frameKind(header[0]), w.buffer[:size], err
}

// frameWriter sends each write, of at most chunkSize bytes, as one frame.
type frameWriter struct {
	conn *frameConn
	kind frameKind
}

func (s frameWriter) Write(p []byte) (int, error) { return len(p), s.conn.send(s.kind, p) }
