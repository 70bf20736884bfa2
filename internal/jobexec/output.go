package jobexec

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"
)

// maxBuffered is the most that a pipe or a pseudo-terminal holds.
const maxBuffered = 1 << 20

// pipeTo returns the writing end of a pipe to the output. Call finish once the command has exited.
func pipeTo(output io.Writer) (_ *os.File, finish func(), err error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	finishCopy := startCopy(output, reader)
	return writer, func() {
		_ = writer.Close()
		finishCopy()
	}, nil
}

// startCopy copies a command's output from a file that does not block, and then closes that. Call finish once the command has exited.
// It waits for all that the command wrote, however slow the reader is, and for exitGrace for the processes that it has left behind.
func startCopy(output io.Writer, file *os.File) (finish func()) {
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		defer file.Close()
		if _, err := io.Copy(output, file); errors.Is(err, os.ErrDeadlineExceeded) {
			_, _ = io.CopyN(output, buffered{file}, maxBuffered)
		}
	}()
	return func() {
		_ = file.SetReadDeadline(time.Now().Add(exitGrace))
		<-copied
	}
}

// buffered reads what a file already holds, even past its deadline.
type buffered struct{ file *os.File }

func (b buffered) Read(into []byte) (n int, err error) {
	raw, err := b.file.SyscallConn()
	if err != nil {
		return 0, err
	}
	_ = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), into) })
	if n <= 0 {
		return 0, io.EOF
	}
	return n, nil
}
