package gitlab

import (
	"net/http"
	"path"
	"strings"
	"time"
)

// Call is a request that has been answered, or has failed.
type Call struct {
	// Endpoint is gitlab-runner's name for it, such as "request_job". Method is in lower case, as that runner has it.
	Endpoint, Method string
	// Status is 0 if there was no answer.
	Status int
	Took   time.Duration
}

// Observe has each call reported. It must come before the first.
func (c *Client) Observe(observe func(Call)) { c.observe = observe }

func newCall(request *http.Request, response *http.Response, took time.Duration) Call {
	call := Call{Endpoint: "other", Method: strings.ToLower(request.Method), Took: took}
	if response != nil {
		call.Status = response.StatusCode
	}
	switch last := path.Base(request.URL.Path); {
	case last == "request":
		call.Endpoint = "request_job"
	case last == "trace":
		call.Endpoint = "patch_trace"
	case last == "verify":
		call.Endpoint = "verify_runner"
	case request.Method == http.MethodPut:
		call.Endpoint = "update_job"
	}
	return call
}
