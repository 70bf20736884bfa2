package agent

import (
	"context"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-ci/berth/internal/backoff"
)

// entrypointLog copies what the image's entrypoint prints, and what it leaves running, to the job's log.
// It polls, which serves both a FIFO and a plain file.
type entrypointLog struct {
	stopPolling context.CancelFunc
	poller      sync.WaitGroup

	// mu guards what follows. It is taken before the job log's own lock.
	mu     sync.Mutex
	fd     int
	buffer []byte
	to     flushWriter
}

type flushWriter interface {
	io.Writer
	Flush()
}

// openEntrypointLog creates the file that the entrypoint writes to, and starts copying from it. The file is a FIFO, which takes
// no disk space and cannot be truncated, unless the containers are in sandboxes, which share no FIFOs.
func openEntrypointLog(name string, sandboxed bool, to flushWriter) (_ *entrypointLog, err error) {
	if sandboxed {
		err = os.WriteFile(name, nil, 0o666)
	} else {
		err = unix.Mkfifo(name, 0o666)
	}
	if err != nil {
		return nil, err
	}
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	l := &entrypointLog{stopPolling: cancel, fd: fd, buffer: make([]byte, 64<<10), to: to}
	l.poller.Go(func() { l.poll(ctx) })
	return l, nil
}

// poll copies output until ctx ends. It polls less often while nothing is printed.
func (l *entrypointLog) poll(ctx context.Context) {
	const shortest, longest = time.Millisecond, 200 * time.Millisecond
	pause := shortest
	for backoff.Sleep(ctx, pause) {
		pause = min(2*pause, longest)
		if l.copyAvailable() > 0 {
			pause = shortest
		}
	}
}

// copyAvailable copies what has been printed, and returns the number of bytes. It is bounded, since a process may never stop printing.
func (l *entrypointLog) copyAvailable() (copied int) {
	const limit = 4 << 20
	l.mu.Lock()
	defer l.mu.Unlock()
	for copied < limit {
		n, _ := unix.Read(l.fd, l.buffer)
		if n <= 0 {
			break
		}
		_, _ = l.to.Write(l.buffer[:n])
		copied += n
	}
	return copied
}

// flush returns once all that has been printed so far is in the log.
func (l *entrypointLog) flush() {
	l.copyAvailable()
	l.to.Flush()
}

// stop copies what is left, and then no more. The file stays open until the helper exits,
// since a process that printed to a closed FIFO would be killed.
func (l *entrypointLog) stop() {
	l.stopPolling()
	l.poller.Wait()
	l.flush()
}
