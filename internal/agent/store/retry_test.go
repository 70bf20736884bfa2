package store

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/agent/download"
	"github.com/berth-ci/berth/internal/job"
)

// A server answers without a socket, so that the test's clock can be a fake.
type server func(*http.Request) (*http.Response, error)

func (s server) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Body != nil {
		_, _ = io.Copy(io.Discard, request.Body)
	}
	return s(request)
}

func answering(code int, body string) server {
	return func(request *http.Request) (*http.Response, error) {
		recorder := httptest.NewRecorder()
		if code == http.StatusTooManyRequests {
			recorder.Header().Set("Retry-After", "300")
		}
		recorder.WriteHeader(code)
		_, _ = recorder.WriteString(body)
		response := recorder.Result()
		response.Request = request
		return response, nil
	}
}

func hanging(request *http.Request) (*http.Response, error) {
	<-request.Context().Done()
	return nil, context.Cause(request.Context())
}

var outages = map[string]server{
	"503":        answering(http.StatusServiceUnavailable, ""),
	"429":        answering(http.StatusTooManyRequests, ""),
	"a web page": answering(http.StatusOK, "<html>Sign in</html>"),
	"resets":     func(*http.Request) (*http.Response, error) { return nil, syscall.ECONNRESET },
}

// bucketWith returns a bucket that has an outage from now until the time that the result points to.
func bucketWith(outage server, length time.Duration) (*Bucket, *time.Time) {
	end := time.Now().Add(length)
	return New(&http.Client{Transport: server(func(request *http.Request) (*http.Response, error) {
		if time.Now().Before(end) {
			return outage(request)
		}
		return answering(http.StatusOK, "")(request)
	})}, download.NewPool(4)), &end
}

var object = job.CacheObject{URL: "http://bucket.invalid/key"}

func tryDownload(t *testing.T, b *Bucket) error {
	started, _, err := b.Download(t.Context(), object, DownloadOptions{}, tempFile(t))
	if err == nil {
		_, err = started.AwaitAll()
	}
	return err
}

func tryUpload(t *testing.T, b *Bucket) error {
	_, err := b.Upload(t.Context(), object, spooled(t, []byte("archive")))
	return err
}

func TestAShortOutageIsWaitedOut(t *testing.T) {
	for name, outage := range outages {
		for _, call := range []func(*testing.T, *Bucket) error{tryDownload, tryUpload} {
			synctest.Test(t, func(t *testing.T) {
				bucket, _ := bucketWith(outage, 14*time.Second)
				if err := call(t, bucket); err != nil {
					t.Errorf("%s: %v", name, err)
				}
			})
		}
	}
}

func TestAJobWaitsForALongOutageOnlyOnce(t *testing.T) {
	expectCost := func(name string, outage server, want time.Duration) {
		synctest.Test(t, func(t *testing.T) {
			bucket, _ := bucketWith(outage, time.Hour)
			began := time.Now()
			for _, call := range []func(*testing.T, *Bucket) error{tryDownload, tryDownload, tryUpload} {
				if call(t, bucket) == nil {
					t.Errorf("%s: no error", name)
				}
			}
			if cost := time.Since(began); cost != want {
				t.Errorf("%s: cost %s, want %s", name, cost, want)
			}
		})
	}
	expectCost("hangs", hanging, 24*time.Second)
	for name, outage := range outages {
		expectCost(name, outage, 15*time.Second)
	}
}

func TestABucketThatAnswersAgainGetsItsFullTimeAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bucket, end := bucketWith(outages["503"], time.Minute)
		if tryDownload(t, bucket) == nil {
			t.Fatal("no error")
		}
		time.Sleep(time.Minute)
		if err := tryDownload(t, bucket); err != nil {
			t.Fatal(err)
		}
		*end = time.Now().Add(10 * time.Second)
		if err := tryUpload(t, bucket); err != nil {
			t.Error(err)
		}
	})
}

func TestOneStalledConnectionDoesNotCostTheCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bucket, _ := bucketWith(hanging, time.Second)
		if err := tryDownload(t, bucket); err != nil {
			t.Error(err)
		}
	})
}
