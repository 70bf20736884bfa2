package store

import (
	"bytes"
	"encoding/xml"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/berth-ci/berth/internal/job"
)

func large() (data []byte, content *io.SectionReader) {
	data = bytes.Repeat([]byte("0123456"), (minPartSize+1000)/7)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data[:1000])
	return data, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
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
	data, content := large()
	err := New(azure.Client()).Upload(t.Context(), job.CacheObject{URL: azure.URL + "/caches/key?sig=signed", TakesBlocks: true}, content)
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
	_, content := large()
	err := New(s3.Client()).Upload(t.Context(), job.CacheObject{URL: s3.URL + "/caches/key", Keys: &job.S3Keys{AccessKey: "a", SecretKey: "s"}}, content)
	if err == nil || !strings.Contains(err.Error(), "InternalError") || len(aborted) == 0 || <-aborted != "uploadId=7" {
		t.Errorf("got %v, or the parts were left", err)
	}
}
