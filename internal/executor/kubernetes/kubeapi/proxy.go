package kubeapi

import (
	"context"
	"fmt"
	"io"
	"net/url"
)

// GetFromPod gets a path, which may have a query, from a pod's port through the API server. It needs `get` on pods/proxy.
// It is not among the Calls, since only people use it and no Role of a manager has that right.
func (c *Client) GetFromPod(ctx context.Context, pod string, port int32, path string) (io.ReadCloser, error) {
	target, err := url.Parse(path)
	if err != nil {
		return nil, err
	}
	request := c.groups[""].Get().MaxRetries(0).Namespace(c.Namespace).
		Resource("pods").Name(fmt.Sprintf("%s:%d", pod, port)).SubResource("proxy").Suffix(target.Path)
	query := target.Query()
	for name := range query {
		request.Param(name, query.Get(name))
	}
	return request.Stream(ctx)
}
