package store

import (
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/signer"

	"github.com/berth-ci/berth/internal/agent/spool"
	"github.com/berth-ci/berth/internal/job"
)

// multipart is one multipart upload to S3.
type multipart struct {
	bucket *Bucket
	object job.CacheObject
}

// s3Response has the fields of any response to a multipart call. S3 can answer 200 with an error in the body.
type s3Response struct {
	UploadID      string `xml:"UploadId"`
	Code, Message string
	// ETag is a part's, from a header, or the object's, from the body.
	ETag string
}

// upload creates the upload, sends its parts and completes it. After an error it aborts the upload.
func (m multipart) upload(ctx context.Context, content *spool.File) (tag string, err error) {
	begun, err := m.call(ctx, http.MethodPost, url.Values{"uploads": {""}}, m.object.Header, bodyOf(""))
	if err != nil || begun.UploadID == "" {
		return "", cmp.Or(err, errors.New("the server did not start a multipart upload"))
	}
	upload := url.Values{"uploadId": {begun.UploadID}}
	parts, err := sendInParts(ctx, content, func(ctx context.Context, number int, part *io.SectionReader) (string, error) {
		query := url.Values{"uploadId": {begun.UploadID}, "partNumber": {strconv.Itoa(number)}}
		stored, err := m.call(ctx, http.MethodPut, query, nil, part)
		return fmt.Sprintf("<Part><PartNumber>%d</PartNumber><ETag>%s</ETag></Part>", number, html.EscapeString(stored.ETag)), err
	})
	var completed s3Response
	if err == nil {
		list := "<CompleteMultipartUpload>" + strings.Join(parts, "") + "</CompleteMultipartUpload>"
		completed, err = m.call(ctx, http.MethodPost, upload, nil, bodyOf(list))
	}
	if err != nil { // parts that are left cost their owner money
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_, _ = m.call(ctx, http.MethodDelete, upload, nil, bodyOf(""))
	}
	return completed.ETag, err
}

// call signs and sends one request of the upload.
func (m multipart) call(
	ctx context.Context, method string, query url.Values, header http.Header, content *io.SectionReader,
) (response s3Response, err error) {
	object := m.object
	object.Header = header
	request, err := object.Request(ctx, method)
	if err != nil {
		return response, err
	}
	request.URL.RawQuery = query.Encode()
	request.Header.Set("X-Amz-Content-Sha256", "UNSIGNED-PAYLOAD")
	keys := object.Keys
	signed := signer.SignV4(*request, keys.AccessKey, keys.SecretKey, keys.SessionToken, keys.Region)
	reply, err := m.bucket.send(signed, content)
	_ = xml.Unmarshal(reply.Body, &response) // some replies have no body
	response.ETag = cmp.Or(response.ETag, reply.Header.Get("ETag"))
	if err == nil && response.Code != "" {
		err = fmt.Errorf("the server says %s: %.200s", response.Code, response.Message)
	}
	return response, err
}
