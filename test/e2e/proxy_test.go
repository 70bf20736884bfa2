//go:build e2e

package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
)

// apiProxy stands between the managers and the real API server, so that a test can interrupt them and nobody else.
type apiProxy struct {
	server *httptest.Server
	// watches counts those that are open.
	watches atomic.Int32

	mu        sync.Mutex
	cut       bool
	intercept func(w http.ResponseWriter, r *http.Request, forward http.Handler)
}

func (c *cluster) proxyAPI() *apiProxy { return c.proxyAPIWith(nil) }

// proxyAPIWith serves TLS and HTTP/2 with those settings, or plain HTTP if they are nil.
func (c *cluster) proxyAPIWith(settings *tls.Config) *apiProxy {
	c.T.Helper()
	authority, err := os.ReadFile(filepath.Join(testbedDir, "ca.crt"))
	if err != nil {
		c.T.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	target, _ := url.Parse(apiServer)
	forward := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Set("Authorization", "Bearer "+c.token) // a client sends none over plain HTTP
		},
		Transport:     &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true},
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0),
	}
	p := &apiProxy{}
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		cut, intercept := p.cut, p.intercept
		p.mu.Unlock()
		if !cut && r.URL.Query().Has("watch") {
			p.watches.Add(1)
			defer p.watches.Add(-1)
		}
		switch {
		case cut:
			panic(http.ErrAbortHandler)
		case intercept != nil:
			intercept(w, r, forward)
		default:
			forward.ServeHTTP(w, r)
		}
	}))
	if settings == nil {
		p.server.Start()
	} else {
		p.server.TLS = settings
		p.server.EnableHTTP2 = true
		p.server.Config.ErrorLog = forward.ErrorLog
		p.server.StartTLS()
	}
	c.T.Cleanup(func() {
		p.setCut(true)
		p.server.Close()
	})
	c.useServer(p.server.URL)
	return p
}

// setCut drops every connection, and every new one until it is called with false.
func (p *apiProxy) setCut(cut bool) {
	p.mu.Lock()
	p.cut = cut
	p.mu.Unlock()
	if cut {
		p.server.CloseClientConnections()
	}
}

func (p *apiProxy) setIntercept(intercept func(http.ResponseWriter, *http.Request, http.Handler)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.intercept = intercept
}

// loseReply lets the request take effect, and drops the connection.
func loseReply(r *http.Request, forward http.Handler) {
	forward.ServeHTTP(httptest.NewRecorder(), r.WithContext(context.WithoutCancel(r.Context())))
	panic(http.ErrAbortHandler)
}
