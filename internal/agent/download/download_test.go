package download

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/agent/store/storetest"
	"github.com/berth-ci/berth/internal/gitlab"
)

var large = func() []byte {
	data := make([]byte, 3*minRangeSize+1000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	copy(data[minRangeSize:], "<html>") // which is no proxy's page here
	return data
}()

func serve(w http.ResponseWriter, r *http.Request, tag string, content []byte) {
	w.Header().Set("ETag", tag)
	http.ServeContent(w, r, "archive.zip", time.Time{}, bytes.NewReader(content))
}

func start(t *testing.T, pool *Pool, client *http.Client, url string) *Download {
	t.Helper()
	file, err := os.CreateTemp(t.TempDir(), "")
	if err != nil {
		t.Fatal(err)
	}
	request, _ := http.NewRequest(http.MethodGet, url, nil)
	download := pool.Start(t.Context(), Source{Client: client, Request: request}, file)
	t.Cleanup(func() {
		download.Stop()
		_ = file.Close()
	})
	return download
}

func startFrom(t *testing.T, handler http.HandlerFunc) *Download {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return start(t, NewPool(16), server.Client(), server.URL)
}

func expectContent(t *testing.T, download *Download, want []byte) {
	t.Helper()
	size, err := download.Size()
	got, readErr := io.ReadAll(io.NewSectionReader(download, 0, size))
	if _, endErr := download.AwaitAll(); errors.Join(err, readErr, endErr) != nil || !bytes.Equal(got, want) {
		t.Errorf("got %d of %d bytes, or other ones: %v", len(got), len(want), errors.Join(err, readErr, endErr))
	}
}

func TestRangesComeSideBySideWithinThePoolsLimit(t *testing.T) {
	for connections, want := range map[int]time.Duration{16: 2 * time.Second, 1: 4 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			slow := storetest.Transport{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				time.Sleep(time.Second)
				serve(w, r, `"1"`, large)
			})}
			began := time.Now()
			expectContent(t, start(t, NewPool(connections), &http.Client{Transport: slow}, "http://bucket.invalid"), large)
			if took := time.Since(began); took != want {
				t.Errorf("took %s with %d connections, want %s", took, connections, want)
			}
		})
	}
}

func TestEveryKindOfServerGivesTheWholeObject(t *testing.T) {
	for name, handler := range map[string]func(http.ResponseWriter, *http.Request, []byte){
		"ranges":              func(w http.ResponseWriter, r *http.Request, content []byte) { serve(w, r, `"1"`, content) },
		"ranges with no ETag": func(w http.ResponseWriter, r *http.Request, content []byte) { serve(w, r, "", content) },
		"no ranges": func(w http.ResponseWriter, _ *http.Request, content []byte) {
			w.Header().Set("Content-Length", strconv.Itoa(len(content)))
			_, _ = w.Write(content)
		},
		"no length": func(w http.ResponseWriter, _ *http.Request, content []byte) { _, _ = w.Write(content) },
		"only the first range": func(w http.ResponseWriter, r *http.Request, content []byte) {
			if !strings.HasPrefix(r.Header.Get("Range"), "bytes=0-") {
				r.Header.Del("Range")
			}
			serve(w, r, `"1"`, content)
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, content := range [][]byte{large, large[:minRangeSize], large[:100]} {
				expectContent(t, startFrom(t, func(w http.ResponseWriter, r *http.Request) { handler(w, r, content) }), content)
			}
		})
	}
}

// breakingWriter drops its connection after a megabyte.
type breakingWriter struct {
	http.ResponseWriter
	written int
}

func (b *breakingWriter) Write(p []byte) (int, error) {
	if b.written += len(p); b.written > 1<<20 {
		panic(http.ErrAbortHandler)
	}
	return b.ResponseWriter.Write(p)
}

func TestABrokenRangeGoesOnWhereItEnded(t *testing.T) {
	expectContent(t, startFrom(t, func(w http.ResponseWriter, r *http.Request) {
		serve(&breakingWriter{ResponseWriter: w}, r, `"1"`, large)
	}), large)
}

func TestOnlyTheFirstRangeIsRedirected(t *testing.T) {
	var redirects atomic.Int32
	expectContent(t, startFrom(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" {
			redirects.Add(1)
			http.Redirect(w, r, "/storage", http.StatusFound)
			return
		}
		serve(w, r, `"1"`, large)
	}), large)
	if redirects.Load() != 1 {
		t.Errorf("%d redirects", redirects.Load())
	}
}

func TestTwoVersionsAreNeverMixed(t *testing.T) {
	for name, second := range map[string]struct {
		firstTag, tag string
		content       []byte
	}{
		"another ETag": {`"1"`, `"2"`, large},
		"another size": {"", "", large[1:]},
	} {
		var requests atomic.Int32
		_, err := startFrom(t, func(w http.ResponseWriter, r *http.Request) {
			if requests.Add(1) == 1 {
				serve(w, r, second.firstTag, large)
			} else {
				serve(w, r, second.tag, second.content)
			}
		}).AwaitAll()
		if !errors.Is(err, ErrReplaced) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestARefusalIsTheErrorOfEveryCall(t *testing.T) {
	download := startFrom(t, http.NotFound)
	_, versionErr := download.Version()
	_, sizeErr := download.Size()
	_, readErr := download.ReadAt(make([]byte, 1), 0)
	for _, err := range []error{versionErr, sizeErr, readErr} {
		if gitlab.StatusCode(err) != http.StatusNotFound {
			t.Errorf("got %v", err)
		}
	}
}

func TestARangeThatWasNotAskedForIsAnError(t *testing.T) {
	for _, header := range []string{"", "bytes 0-4/*", "bytes 5-9/10", "bytes -5-4/10"} {
		_, err := startFrom(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Range", header)
			w.WriteHeader(http.StatusPartialContent)
			_, _ = io.WriteString(w, "12345")
		}).AwaitAll()
		if err == nil {
			t.Errorf("%q: no error", header)
		}
	}
}
