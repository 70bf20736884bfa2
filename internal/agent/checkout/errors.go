package checkout

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
)

var (
	// ErrUnavailable marks a git command that failed because its server did not serve it.
	ErrUnavailable = errors.New("the git server is unavailable")
	// ErrNoServer is the ErrUnavailable of an address at which there is no git server that TLS vouches for, which may as well be a wrong address.
	ErrNoServer = fmt.Errorf("%w at that address", ErrUnavailable)
	errStalled  = fmt.Errorf("%w: the transfer stalled", ErrUnavailable)

	// ErrNoGit means that there is no git to run.
	ErrNoGit = errors.New("git is not installed where the job's agent runs")

	errNotReplaced = errors.New("files of an earlier job could not be replaced")
)

// These match git's messages. Its exit status does not tell a server that is down from one that refuses.
var (
	stalled  = regexp.MustCompile(`(?i)operation too slow`)
	noServer = regexp.MustCompile(`(?i)could not resolve (host|proxy)|no such host|connection refused|(couldn't|could not) connect to server|` +
		`certificate (problem|verif|subject name)|server verification failed|gnutls_handshake|(SSL|TLS) (routines|connect error)|x509: |tls: |` +
		`info/refs not valid`) // a web page has answered
	unavailable = regexp.MustCompile(`(?i)(returned error:|HTTP|received HTTP code|tunnel failed, response) (408|429|5\d\d)|failed to connect|` +
		`connection (reset|timed out|timeout)|operation timed out|empty reply from server|early EOF|unexpected (disconnect|EOF)|RPC failed; curl|` +
		`transfer closed|bytes of (body|length header)|expected (flush|response end packet) after|was not closed cleanly|(recv|send) failure|` +
		`SSL_ERROR_SYSCALL|non-properly terminated|server is unavailable|Gitaly, is not available|bad line length character: <|` +
		`(server|fatal) error(:| \d+ from HTTP) .*|rate limit exceeded|i/o timeout`) // the last line is git-lfs's
	// Git only warns of some of these, and exits with 0.
	notReplaced = regexp.MustCompile(`(?m)^(error|warning): unable to (unlink|create file|create symlink)`)
)

// classify returns the error of a git command that ended with err, by what it wrote to standard error.
func classify(err error, stderr []byte) error {
	switch {
	case err == nil && notReplaced.Match(stderr):
		return errNotReplaced
	case err == nil:
		return nil
	case errors.Is(err, exec.ErrNotFound):
		return ErrNoGit
	case stalled.Match(stderr):
		return errStalled
	case noServer.Match(stderr):
		return ErrNoServer
	case unavailable.Match(stderr):
		return ErrUnavailable
	}
	return err
}

// mayBeLocal reports whether git has failed for a reason that may lie in the folder: it was not stopped, and its server has answered.
func mayBeLocal(ctx context.Context, err error) bool {
	return err != nil && ctx.Err() == nil && !errors.Is(err, ErrUnavailable)
}
