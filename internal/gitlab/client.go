// Package gitlab speaks GitLab's runner API. Each call is one attempt: the caller decides what to repeat.
package gitlab

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/version"
)

// Client calls one GitLab. It is safe for concurrent use.
type Client struct {
	base      string
	http      *http.Client
	transport *http.Transport
	// observe may be nil.
	observe func(Call)
}

// NewClient returns a client for the endpoint. It makes no call.
func NewClient(endpoint Endpoint) (*Client, error) {
	base, err := BaseURL(endpoint.URL)
	if err != nil {
		return nil, err
	}
	transport, err := endpoint.Transport()
	if err != nil {
		return nil, err
	}
	return &Client{base: base, transport: transport, http: &http.Client{Transport: transport, CheckRedirect: checkRedirect}}, nil
}

// DialFunc opens a connection, as net.Dialer.DialContext does.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// DialWith makes the client connect with dial, and without a proxy. It must come before the first call.
func (c *Client) DialWith(dial DialFunc) {
	c.transport.DialContext = dial
	c.transport.Proxy = nil
}

// BaseURL checks a configured address and returns its one spelling, without trailing slashes or the old "/ci".
func BaseURL(address string) (string, error) {
	parsed, err := url.Parse(strings.TrimSpace(address))
	if err != nil || parsed.Hostname() == "" || (parsed.Scheme != "http" && parsed.Scheme != "https") {
		if _, query, _ := strings.Cut(address, "?"); strings.Contains(query, "@") {
			address = "..." // a password cannot be told from a query
		}
		return "", fmt.Errorf("%q is not an address such as https://gitlab.example.com", redact(address))
	}
	parsed.Path = strings.TrimSuffix(strings.TrimRight(parsed.Path, "/"), "/ci")
	parsed.RawPath, parsed.RawQuery, parsed.Fragment, parsed.ForceQuery = "", "", "", false
	return parsed.String(), nil
}

// PublicURL returns an address without its login, for a link. It is empty for one that BaseURL refuses.
func PublicURL(address string) string {
	base, _ := BaseURL(address)
	parsed, _ := url.Parse(base)
	parsed.User = nil
	return parsed.String()
}

// URL returns the server's address, fit for a log.
func (c *Client) URL() string { return redact(c.base) }

// Close drops the idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// checkRedirect is the redirect policy. It follows only a redirect that keeps the method, since a POST that became a GET
// would fail for a misleading reason. It never takes a token from https to http.
func checkRedirect(request *http.Request, via []*http.Request) error {
	origin := via[0]
	download := request.Method == http.MethodGet
	downgraded := origin.URL.Scheme == "https" && request.URL.Scheme != "https"
	if request.Method != origin.Method || len(via) > 5 || (downgraded && !download) {
		return http.ErrUseLastResponse
	}
	if download && (downgraded || request.URL.Host != origin.URL.Host) {
		request.Header.Del(jobTokenHeader) // object storage has its own signature
		request.Header.Del(accessTokenHeader)
	}
	return nil
}

const requestIDHeader = "X-Request-Id"

func (c *Client) newRequest(ctx context.Context, method, path string, body io.Reader) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base+"/api/v4/"+path, body)
	if err != nil {
		return nil, err
	}
	id := make([]byte, 16)
	rand.Read(id)
	request.Header.Set(requestIDHeader, hex.EncodeToString(id))
	// Proxies and GitLab's own logs recognise runners by this prefix.
	request.Header.Set("User-Agent", "gitlab-runner berth/"+version.String())
	return request, nil
}

// send makes the request. Any status but the wanted ones is a *StatusError.
func (c *Client) send(request *http.Request, wanted ...int) (*http.Response, error) {
	began := time.Now()
	response, err := c.http.Do(request)
	if c.observe != nil {
		c.observe(newCall(request, response, time.Since(began)))
	}
	if err != nil {
		return nil, NewNetworkError(request, err)
	}
	if slices.Contains(wanted, response.StatusCode) {
		return response, nil
	}
	defer response.Body.Close()
	return nil, NewStatusError(response)
}

// sendJSON sends body, unless it is nil, and a token in the named header. That also serves proxies that limit by token.
func (c *Client) sendJSON(ctx context.Context, method, path, header, token string, body any, wanted ...int) (*http.Response, error) {
	var encoded []byte
	if body != nil {
		var err error
		if encoded, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	request, err := c.newRequest(ctx, method, path, bytes.NewReader(encoded))
	if err != nil {
		return nil, err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	request.Header.Set(header, token)
	return c.send(request, wanted...)
}

// discard reads a short body to its end, which lets the connection be used again.
func discard(response *http.Response) {
	_, _ = io.CopyN(io.Discard, response.Body, maxErrorBody)
	_ = response.Body.Close()
}
