package gitlab

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Upload is one artifact file. Sending the same bytes again is harmless.
type Upload struct {
	Filename string
	Type     string
	Format   string
	ExpireIn string
	Content  io.ReaderAt
	// Size may be UnknownSize.
	Size int64
	// Stalls counts the earlier tries that got no answer in time. Each doubles the wait for one.
	Stalls int
}

const (
	// uploadAnswerTimeout allows for GitLab moving the file into object storage before it answers.
	uploadAnswerTimeout = time.Minute
	maxDoublings        = 4
)

func (u Upload) timeouts() Timeouts {
	doublings := min(u.Stalls, maxDoublings)
	timeouts := DefaultTimeouts()
	timeouts.Answer = uploadAnswerTimeout << doublings
	timeouts.PerMiB <<= doublings
	return timeouts
}

// UploadArtifact stores the file with the job. Only a 201 means that GitLab has it: any other 2xx is a proxy's.
func (j *Job) UploadArtifact(ctx context.Context, upload Upload) error {
	query := url.Values{"artifact_type": {upload.Type}, "artifact_format": {upload.Format}}
	if upload.ExpireIn != "" {
		query.Set("expire_in", upload.ExpireIn)
	}
	request, err := j.client.newRequest(ctx, http.MethodPost, fmt.Sprintf("jobs/%d/artifacts?%s", j.id, query.Encode()), nil)
	if err != nil {
		return err
	}

	// The form is built around the file, so that it can have a length, and be read again after a redirect.
	var frame bytes.Buffer
	form := multipart.NewWriter(&frame)
	if _, err := form.CreateFormFile("file", upload.Filename); err != nil {
		return err
	}
	headSize := frame.Len()
	if err := form.Close(); err != nil {
		return err
	}
	head, tail := frame.String()[:headSize], frame.String()[headSize:]
	size := int64(UnknownSize)
	if upload.Size != UnknownSize {
		size = int64(frame.Len()) + upload.Size
	}
	request.Header.Set(jobTokenHeader, j.token)
	request.Header.Set("Content-Type", form.FormDataContentType())
	reply, err := upload.timeouts().Exchange(j.client.http, request, size, func() io.Reader {
		return io.MultiReader(strings.NewReader(head), io.NewSectionReader(upload.Content, 0, math.MaxInt64), strings.NewReader(tail))
	})
	if err == nil && reply.Code != http.StatusCreated {
		return NewNetworkError(request, fmt.Errorf("status %d: %w", reply.Code, errNotGitLab))
	}
	return err
}

// ArtifactsRequest returns the request for the job's archive, and the client to send it with.
// With direct, GitLab may redirect it to object storage.
func (j *Job) ArtifactsRequest(ctx context.Context, direct bool) (*http.Client, *http.Request, error) {
	request, err := j.client.newRequest(ctx, http.MethodGet, fmt.Sprintf("jobs/%d/artifacts?direct_download=%t", j.id, direct), nil)
	if err != nil {
		return nil, nil, err
	}
	request.Header.Set(jobTokenHeader, j.token)
	return j.client.http, request, nil
}
