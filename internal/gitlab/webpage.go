package gitlab

import (
	"bytes"
	"io"
	"net/http"
	"strings"

	"github.com/berth-ci/berth/internal/textfile"
)

// sniffSize is how much of a body shows whether it is a web page.
const sniffSize = 512

// A webPageError is a 2xx with HTML, with which neither GitLab nor a bucket answers a transfer.
type webPageError struct{}

func (webPageError) Error() string { return "the answer is a web page, perhaps a proxy's" }
func (webPageError) Unwrap() error { return errNotGitLab }

// readStart returns up to limit bytes of a 2xx answer's body, unless that is a web page.
func readStart(body io.Reader, limit int64) ([]byte, error) {
	start, err := io.ReadAll(io.LimitReader(body, limit))
	if err == nil && isWebPage(start[:min(len(start), sniffSize)]) {
		return nil, webPageError{}
	}
	return start, err
}

// isWebPage reports whether a body begins like HTML. It ignores the Content-Type, since a bucket serves an object with any,
// and may label an empty answer text/html.
func isWebPage(start []byte) bool {
	start = bytes.ToLower(bytes.TrimLeft(textfile.Decode(start), " \t\r\n"))
	if !bytes.HasPrefix(start, []byte("<")) {
		return false
	}
	return strings.HasPrefix(http.DetectContentType(start), "text/html") ||
		bytes.Contains(start, []byte("<html")) || bytes.Contains(start, []byte("<!doctype html")) || bytes.HasPrefix(start, []byte("<meta"))
}
