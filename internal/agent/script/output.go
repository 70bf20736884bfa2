package script

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	chunkSize = 64 << 10
	// maxPipeSize is the most that a pipe can be made to hold without privilege.
	maxPipeSize = 1 << 20

	// A process that outlives its script may be a filter with lines still to print, as after `exec > >(tee log)`,
	// or a server that never ends. It is waited for until it has been quiet for quietTime, but no longer than maxOutputWait.
	quietTime     = time.Second
	maxOutputWait = 8 * time.Second
)

// output is a script's standard output and error. It stays open for the processes that the script leaves in the background.
type output struct{ stdout, stderr *pipe }

// newOutput opens the pipes. With stdoutFirst, nothing on standard error overtakes what was printed on standard output before it,
// such as the line that adds its mask.
func newOutput(stdoutTo, stderrTo io.Writer, stdoutFirst bool) (*output, error) {
	stdout, err := newPipe(stdoutTo)
	if err != nil {
		return nil, err
	}
	if stdoutFirst {
		stderrTo = flushingWriter{first: stdout, to: stderrTo}
	}
	stderr, err := newPipe(stderrTo)
	if err != nil {
		_ = stdout.writer.Close()
		stdout.close()
		return nil, err
	}
	return &output{stdout, stderr}, nil
}

// flushingWriter flushes another pipe before each write.
type flushingWriter struct {
	first *pipe
	to    io.Writer
}

func (w flushingWriter) Write(p []byte) (int, error) {
	w.first.flush()
	return w.to.Write(p)
}

// closeWriters closes this process's ends of the pipes, so that they end with the last child that has them.
func (o *output) closeWriters() {
	_ = o.stdout.writer.Close()
	_ = o.stderr.writer.Close()
}

// await returns once the pipes have ended or gone quiet. A job that is being stopped waits only for quietTime.
func (o *output) await(ctx context.Context) {
	ended := make(chan struct{})
	go func() {
		<-o.stdout.ended
		<-o.stderr.ended
		close(ended)
	}()
	deadline := time.Now().Add(maxOutputWait)
	for {
		before := o.reads()
		select {
		case <-ended:
			return
		case <-time.After(quietTime):
		}
		if o.reads() == before || ctx.Err() != nil || time.Now().After(deadline) {
			return
		}
	}
}

func (o *output) reads() int64 { return o.stdout.reads.Load() + o.stderr.reads.Load() }

// flush returns once all that was written before the call has been passed on.
func (o *output) flush() {
	o.stdout.flush()
	o.stderr.flush()
}

func (o *output) close() {
	o.stdout.close()
	o.stderr.close()
}

// pipe copies what processes write to it to a writer.
type pipe struct {
	reader, writer *os.File
	reads          atomic.Int64
	flushed, ended chan struct{}
	// flushMu gives each flush its own answer.
	flushMu sync.Mutex
}

func newPipe(to io.Writer) (*pipe, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	p := &pipe{reader: reader, writer: writer, flushed: make(chan struct{}), ended: make(chan struct{})}
	go p.copy(to)
	return p, nil
}

// copy runs until the pipe ends or is closed.
func (p *pipe) copy(to io.Writer) {
	defer close(p.ended)
	buffer := make([]byte, chunkSize)
	for {
		n, err := p.reader.Read(buffer)
		switch {
		case err == nil:
			p.reads.Add(1)
			_, _ = to.Write(buffer[:n])
		case errors.Is(err, os.ErrDeadlineExceeded): // from flush
			_ = p.reader.SetReadDeadline(time.Time{})
			p.drain(to, buffer)
			p.flushed <- struct{}{}
		default:
			return
		}
	}
}

// drain copies what the pipe holds now, without waiting for more.
func (p *pipe) drain(to io.Writer, buffer []byte) {
	raw, err := p.reader.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Read(func(fd uintptr) bool {
		for total := 0; total < maxPipeSize; {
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

// flush makes copy drain the pipe, and waits for that. A deadline in the past interrupts its read.
func (p *pipe) flush() {
	p.flushMu.Lock()
	defer p.flushMu.Unlock()
	if p.reader.SetReadDeadline(time.Unix(1, 0)) != nil {
		return
	}
	select {
	case <-p.flushed:
	case <-p.ended:
	}
}

func (p *pipe) close() {
	_ = p.reader.Close()
	<-p.ended
}
