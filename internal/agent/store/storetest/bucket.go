// Package storetest has a bucket in memory, for tests that need faults on cue or a fake clock. It checks no signature.
package storetest

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"time"
)

// A Bucket serves objects by their paths, with ranges and conditions. Its ETags depend only on the content, as S3's do.
// It is an http.Handler and an http.RoundTripper, and is safe for concurrent use.
type Bucket struct {
	// Intercept, if it is set, sees each request first, and returns true if it has answered.
	Intercept func(http.ResponseWriter, *http.Request) bool

	mu      sync.Mutex
	objects map[string]object
	traffic Traffic
}

type object struct {
	content []byte
	tag     string
	written time.Time
}

// Traffic is what a bucket has seen.
type Traffic struct {
	// Requests has entries such as "GET main".
	Requests []string
	// Up and Down count the bytes of objects.
	Up, Down int64
}

// Put stores an object, and returns its ETag.
func (b *Bucket) Put(name string, content []byte) string {
	stored := object{content, fmt.Sprintf(`"%.16x"`, sha256.Sum256(content)), time.Now()}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.objects == nil {
		b.objects = map[string]object{}
	}
	b.objects[name] = stored
	return stored.tag
}

// Get returns an object, or nil.
func (b *Bucket) Get(name string) []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.objects[name].content
}

// Delete removes an object.
func (b *Bucket) Delete(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.objects, name)
}

// Names returns those of all objects, sorted.
func (b *Bucket) Names() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Sorted(maps.Keys(b.objects))
}

// TakeTraffic returns the traffic since the last call.
func (b *Bucket) TakeTraffic() Traffic {
	b.mu.Lock()
	defer b.mu.Unlock()
	taken := b.traffic
	b.traffic = Traffic{}
	return taken
}

func (b *Bucket) count(update func(*Traffic)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	update(&b.traffic)
}

func (b *Bucket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(r.URL.Path, "/")
	b.count(func(t *Traffic) { t.Requests = append(t.Requests, r.Method+" "+name) })
	if b.Intercept != nil && b.Intercept(w, r) {
		return
	}
	if r.Method == http.MethodPut {
		content, err := io.ReadAll(r.Body)
		if err != nil {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		b.count(func(t *Traffic) { t.Up += int64(len(content)) })
		w.Header().Set("ETag", b.Put(name, content))
		return
	}
	b.mu.Lock()
	stored, found := b.objects[name]
	b.mu.Unlock()
	if !found {
		w.WriteHeader(http.StatusNotFound)
		return
	}
	w.Header().Set("ETag", stored.tag)
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(countingWriter{w, b}, r, "", stored.written, bytes.NewReader(stored.content))
}

type countingWriter struct {
	http.ResponseWriter
	bucket *Bucket
}

func (c countingWriter) Write(p []byte) (int, error) {
	c.bucket.count(func(t *Traffic) { t.Down += int64(len(p)) })
	return c.ResponseWriter.Write(p)
}

// RoundTrip answers without a socket.
func (b *Bucket) RoundTrip(request *http.Request) (*http.Response, error) {
	return Transport{b}.RoundTrip(request)
}

// Transport is an http.RoundTripper that calls a handler without a socket.
type Transport struct{ http.Handler }

// RoundTrip implements http.RoundTripper.
func (t Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	t.ServeHTTP(recorder, request)
	if request.Context().Err() != nil {
		return nil, request.Context().Err()
	}
	response := recorder.Result()
	response.Request = request
	return response, nil
}
