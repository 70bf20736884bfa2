package script

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"
)

const (
	chunkSize = 64 << 10
	// largestPipe is the most that a pipe can be made to hold without privilege.
	largestPipe = 1 << 20
)

// output is a pipe that all of a job's scripts share. Nobody waits for it to close,
// so a background process neither holds a stage open nor loses its place to print.
type output struct {
	reader, writer *os.File
	settled        chan struct{}
}

func newOutput(to io.Writer) (*output, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	o := &output{reader: reader, writer: writer, settled: make(chan struct{})}
	go o.pump(to)
	return o, nil
}

func (o *output) pump(to io.Writer) {
	defer close(o.settled)
	buffer := make([]byte, chunkSize)
	for {
		n, err := o.reader.Read(buffer)
		switch {
		case err == nil:
			_, _ = to.Write(buffer[:n])
		case errors.Is(err, os.ErrDeadlineExceeded):
			_ = o.reader.SetReadDeadline(time.Time{})
			o.drain(to, buffer)
			o.settled <- struct{}{}
		default:
			return
		}
	}
}

// drain passes on what the pipe holds now, without waiting for more.
func (o *output) drain(to io.Writer, buffer []byte) {
	raw, err := o.reader.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Read(func(fd uintptr) bool {
		for total := 0; total < largestPipe; {
			n, _ := syscall.Read(int(fd), buffer)
			if n <= 0 {
				break
			}
			_, _ = to.Write(buffer[:n])
			total += n
		}
		return true
	})
}

// settle returns once all that was written before the call has been passed on.
func (o *output) settle() {
	if o.reader.SetReadDeadline(time.Unix(1, 0)) == nil {
		<-o.settled
	}
}

func (o *output) close() {
	_ = o.writer.Close()
	_ = o.reader.Close()
	<-o.settled
}
