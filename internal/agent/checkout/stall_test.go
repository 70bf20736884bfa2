package checkout

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

const commit = "0123456789012345678901234567890123456789"

func packets(lines ...string) string {
	var text strings.Builder
	for _, line := range lines {
		fmt.Fprintf(&text, "%04x%s", len(line)+4, line)
	}
	return text.String()
}

// fetchAnswered speaks version 2 of git's protocol until git asks for the pack, and then leaves the answer to pack.
func fetchAnswered(pack http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "application/x-git-upload-pack-result")
		switch {
		case r.Method == http.MethodGet:
			w.Header().Set("Content-Type", "application/x-git-upload-pack-advertisement")
			_, _ = io.WriteString(w, packets("version 2\n", "ls-refs\n", "fetch\n")+"0000")
		case strings.Contains(string(request), "command=ls-refs"):
			_, _ = io.WriteString(w, packets(commit+" refs/heads/main\n")+"0000")
		default:
			pack(w, r)
		}
	}
}

func hangAfter(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if text != "" {
			_, _ = io.WriteString(w, text)
			_ = http.NewResponseController(w).Flush()
		}
		<-r.Context().Done()
	}
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func webPage(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/html")
	_, _ = io.WriteString(w, "<html>Down for maintenance</html>\n")
}

// firstTimeout leaves a busy machine the time to start git.
const firstTimeout = 3 * time.Second

func skipStallIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("git takes seconds of real time to notice a stall")
	}
}

func checkoutFrom(t *testing.T, server string) (*Checkout, *strings.Builder) {
	dir := t.TempDir()
	plan := &job.Plan{ProjectDir: filepath.Join(dir, "app"), TempDir: filepath.Join(dir, "app.tmp"), Source: job.Source{URL: server + "/app.git"}}
	var printed strings.Builder
	return &Checkout{Plan: plan, Log: joblog.New(io.Discard, joblog.Options{}), StallTimeout: firstTimeout, Git: Git{
		Dir: plan.ProjectDir, ConfigFile: ConfigFile(plan), Env: []string{"PATH=" + os.Getenv("PATH")}, Stdout: io.Discard, Stderr: &printed,
	}}, &printed
}

func TestAHandshakeThatIsNeverAnsweredIsAStall(t *testing.T) {
	skipStallIfShort(t)
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0") // the kernel accepts the connection
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	work, printed := checkoutFrom(t, "https://"+listener.Addr().String())
	if err := work.Run(t.Context()); !errors.Is(err, errStalled) || work.StallTimeout != 2*firstTimeout {
		t.Errorf("got %v, and the next try would wait %s\n%s", err, work.StallTimeout, printed)
	}
}

func TestWhatTheRealGitMakesOfAFailingServer(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		server      http.HandlerFunc
		want        error
		nextTimeout time.Duration
	}{
		"no answer":   {hangAfter(""), errStalled, 2 * firstTimeout},
		"half a pack": {fetchAnswered(hangAfter(packets("packfile\n", "\x01PACK\x00\x00\x00\x02"))), errStalled, 2 * firstTimeout},
		"keepalives":  {fetchAnswered(hangAfter(packets("packfile\n", "\x01"))), errStalled, busyServerTimeout},
		"a cut pack": {fetchAnswered(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, packets("packfile\n", "\x01PACK"))
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		}), ErrUnavailable, firstTimeout},
		"a dropped connection": {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, ErrUnavailable, firstTimeout},
		"503 for the refs":     {status(http.StatusServiceUnavailable), ErrUnavailable, firstTimeout},
		"502 for the pack":     {fetchAnswered(status(http.StatusBadGateway)), ErrUnavailable, firstTimeout},
		"429":                  {status(http.StatusTooManyRequests), ErrUnavailable, firstTimeout},
		"a page for the refs":  {webPage, ErrNoServer, firstTimeout},
		"a page for the pack":  {fetchAnswered(webPage), ErrUnavailable, firstTimeout},
		"no server":            {nil, ErrNoServer, firstTimeout},
		"404":                  {status(http.StatusNotFound), nil, firstTimeout},
		"403":                  {status(http.StatusForbidden), nil, firstTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			if errors.Is(c.want, errStalled) {
				skipStallIfShort(t)
			}
			t.Parallel()
			server := httptest.NewServer(c.server)
			defer server.Close()
			if c.server == nil {
				server.Close()
			}
			work, printed := checkoutFrom(t, server.URL)
			err := work.Run(t.Context())
			isRefusal := err != nil && !errors.Is(err, ErrUnavailable)
			if c.want == nil && !isRefusal || c.want != nil && !errors.Is(err, c.want) {
				t.Errorf("got %v, want %v\n%s", err, c.want, printed)
			}
			if work.StallTimeout != c.nextTimeout {
				t.Errorf("the next try would wait %s, want %s", work.StallTimeout, c.nextTimeout)
			}
		})
	}
}
