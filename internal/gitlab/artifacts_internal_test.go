package gitlab

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// silentStore takes an upload and never answers.
type silentStore struct{}

func (silentStore) RoundTrip(request *http.Request) (*http.Response, error) {
	_, _ = io.Copy(io.Discard, request.Body)
	<-request.Context().Done()
	return nil, context.Cause(request.Context())
}

func TestTheWaitForAnUploadsAnswerGrowsWithItsSizeAndStalls(t *testing.T) {
	for _, c := range []struct {
		size   int64
		stalls int
		want   time.Duration
	}{
		{1, 0, time.Minute},
		{1, 1, 2 * time.Minute},
		{5 << 20, 0, 80 * time.Second},
		{5 << 20, 2, 320 * time.Second},
		{1, 100, 16 * time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			client := &Client{base: "http://gitlab.invalid", http: &http.Client{Transport: silentStore{}}}
			content := strings.NewReader(strings.Repeat("x", int(c.size)))
			began := time.Now()
			err := client.Job(1, "token").UploadArtifact(t.Context(), Upload{Content: content, Size: c.size, Stalls: c.stalls})
			if waited := time.Since(began); waited != c.want || !Stalled(err) {
				t.Errorf("%+v: waited %s for %v", c, waited, err)
			}
		})
	}
}
