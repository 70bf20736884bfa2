package kubeapi

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strconv"
	"time"
)

// maxLogRead bounds one reading of a container's last lines.
const maxLogRead = 4 << 20

// logTimeout bounds the time that it takes.
const logTimeout = 5 * time.Second

// TailLog returns the last whole lines of a container's log.
func (c *Client) TailLog(ctx context.Context, pod, container string, count int, timestamps bool) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	r := Request{Call: getPodLog, Name: pod}
	prepared, err := c.buildRequest(ctx, r)
	if err != nil {
		return nil, err
	}
	stream, err := prepared.
		Param("container", container).
		Param("timestamps", strconv.FormatBool(timestamps)).
		Param("tailLines", strconv.Itoa(count)).
		Stream(ctx)
	if err != nil {
		return nil, c.recordResult(r, 0, err)
	}
	defer stream.Close()
	lines, err := io.ReadAll(io.LimitReader(stream, maxLogRead))
	whole := lines[:bytes.LastIndexByte(lines, '\n')+1] // a line that was cut may hold part of a secret
	return whole, c.recordResult(r, http.StatusOK, err)
}
