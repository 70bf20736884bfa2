package gitlab

import (
	"crypto/tls"
	"net"

	"golang.org/x/sys/unix"
)

// maxUnsent bounds the bytes that wait in the kernel. It does not bound those in flight, and so does not slow a fast link.
const maxUnsent = 128 << 10

// limitUnsent makes writes to a connection keep pace with the link. The kernel would otherwise take megabytes at once,
// and then nothing for so long, on a slow link, that the upload would seem to have stalled.
func limitUnsent(conn net.Conn) {
	switch conn := conn.(type) {
	case *tls.Conn:
		limitUnsent(conn.NetConn())
	case *net.TCPConn:
		if socket, err := conn.SyscallConn(); err == nil {
			// Where the option is missing, transfers work without it.
			_ = socket.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent) })
		}
	}
}
