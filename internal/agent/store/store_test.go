package store

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/agent/download"
	"github.com/berth-ci/berth/internal/agent/spool"
	"github.com/berth-ci/berth/internal/agent/store/storetest"
	"github.com/berth-ci/berth/internal/job"
)

func large() []byte {
	data := bytes.Repeat([]byte("0123456"), (partSize+1000)/7)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data[:1000])
	return data
}

func tempFile(t *testing.T) *os.File {
	t.Helper()
	file, err := os.CreateTemp(t.TempDir(), "")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func spooled(t *testing.T, data []byte) *spool.File {
	t.Helper()
	content := spool.New(tempFile(t))
	_, err := content.WriteAt(data, 0)
	content.Finish(err)
	return content
}

func TestALargeArchiveGoesToAzureInBlocksThroughOneError(t *testing.T) {
	var (
		mu         sync.Mutex
		failedOnce bool
		blob       []byte
		blocks     = map[string][]byte{}
	)
	azure := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		var list struct{ Latest []string }
		switch query := r.URL.Query(); {
		case !failedOnce:
			failedOnce = true
			w.WriteHeader(http.StatusServiceUnavailable)
		case query.Get("sig") != "signed":
			w.WriteHeader(http.StatusForbidden)
		case query.Get("comp") == "block":
			blocks[query.Get("blockid")] = body
		case query.Get("comp") == "blocklist" && xml.Unmarshal(body, &list) == nil:
			for _, id := range list.Latest {
				blob = append(blob, blocks[id]...)
			}
		}
	}))
	defer azure.Close()
	data := large()
	_, err := New(azure.Client(), nil).Upload(t.Context(), job.CacheObject{URL: azure.URL + "/caches/key?sig=signed", TakesBlocks: true}, spooled(t, data))
	if err != nil || len(blocks) != 2 || !bytes.Equal(blob, data) {
		t.Errorf("got %v, and a blob of %d bytes in %d blocks", err, len(blob), len(blocks))
	}
}

func TestAnUploadThatS3CannotCompleteIsAborted(t *testing.T) {
	aborted := make(chan string, 1)
	s3 := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, _ = io.Copy(io.Discard, r.Body); {
		case r.URL.Query().Has("uploads"):
			_, _ = io.WriteString(w, "<InitiateMultipartUploadResult><UploadId>7</UploadId></InitiateMultipartUploadResult>")
		case r.Method == http.MethodPost:
			_, _ = io.WriteString(w, "<Error><Code>InternalError</Code></Error>") // with a 200, as S3 does
		case r.Method == http.MethodDelete:
			aborted <- r.URL.RawQuery
		}
	}))
	defer s3.Close()
	_, err := New(s3.Client(), nil).Upload(t.Context(), job.CacheObject{URL: s3.URL + "/caches/key", Keys: &job.S3Keys{AccessKey: "a", SecretKey: "s"}}, spooled(t, large()))
	if err == nil || !strings.Contains(err.Error(), "InternalError") || len(aborted) == 0 || <-aborted != "uploadId=7" {
		t.Errorf("got %v, or the parts were left", err)
	}
}

func TestAnUploadBeginsBeforeItsArchiveIsWholeWhereTheBucketAllows(t *testing.T) {
	data := large()
	for name, c := range map[string]struct {
		object   job.CacheObject
		isSooner bool
	}{
		"S3 with keys":    {job.CacheObject{Keys: &job.S3Keys{AccessKey: "a", SecretKey: "s"}}, true},
		"Azure":           {job.CacheObject{TakesBlocks: true}, true},
		"Google":          {job.CacheObject{TakesChunks: true}, true},
		"a presigned URL": {job.CacheObject{}, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			var received atomic.Int64
			bucket := New(&http.Client{Transport: storetest.Transport{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				for r.Body != nil {
					n, err := io.CopyN(io.Discard, r.Body, 1<<20)
					received.Add(n)
					if err != nil {
						break
					}
				}
				w.Header().Set("ETag", `"stored"`)
				_, _ = io.WriteString(w, "<Result><UploadId>7</UploadId></Result>")
			})}}, nil)
			c.object.URL = "http://bucket.invalid/key?signed"
			var tag string
			_, err := spool.Pipe(t.Context(), tempFile(t), func(_ context.Context, w io.Writer) error {
				_, _ = w.Write(data[:len(data)-1])
				time.Sleep(time.Minute) // which is no stall
				if isSooner := received.Load() > 0; isSooner != c.isSooner {
					t.Errorf("%s: %d bytes were sent before the archive was whole", name, received.Load())
				}
				_, err := w.Write(data[len(data)-1:])
				return err
			}, func(ctx context.Context, content *spool.File) (err error) {
				tag, err = bucket.Upload(ctx, c.object, content)
				return err
			})
			if extra := received.Load() - int64(len(data)); err != nil || tag != `"stored"` || extra < 0 || extra > 1000 {
				t.Errorf("%s: got %q and %v, after %d bytes", name, tag, err, received.Load())
			}
		})
	}
}

func TestAnUploadInChunksThatIsRefusedIsSentWithItsLength(t *testing.T) {
	memory := &storetest.Bucket{Intercept: func(w http.ResponseWriter, r *http.Request) bool {
		if r.ContentLength < 0 {
			w.WriteHeader(http.StatusLengthRequired)
		}
		return r.ContentLength < 0
	}}
	data := large()[:2*minChunkedSize]
	_, err := New(&http.Client{Transport: memory}, nil).Upload(t.Context(), job.CacheObject{URL: object.URL, TakesChunks: true}, spooled(t, data))
	if err != nil || !bytes.Equal(memory.Get("key"), data) {
		t.Errorf("got %v, and %d bytes", err, len(memory.Get("key")))
	}
}

func TestAKnownObjectIsNotDownloadedEvenIfTheBucketIgnoresTheCondition(t *testing.T) {
	for _, ignores := range []bool{false, true} {
		memory := &storetest.Bucket{Intercept: func(_ http.ResponseWriter, r *http.Request) bool {
			if ignores {
				r.Header.Del("If-None-Match")
			}
			return false
		}}
		tag := memory.Put("key", []byte("archive"))
		_, _, err := New(&http.Client{Transport: memory}, download.NewPool(1)).Download(t.Context(), object, DownloadOptions{KnownTag: tag}, tempFile(t))
		if !errors.Is(err, ErrNotModified) {
			t.Errorf("ignores is %t: got %v", ignores, err)
		}
	}
}
