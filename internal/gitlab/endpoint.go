package gitlab

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/net/http/httpproxy"
)

// Endpoint is all that it takes to reach a GitLab. It holds contents, not paths, so it can travel to an agent.
type Endpoint struct {
	URL string `json:"url"`
	// CA is trusted besides the system's authorities. It, Cert and Key are PEM.
	CA    string `json:"ca,omitempty"`
	Cert  string `json:"cert,omitempty"`
	Key   string `json:"key,omitempty"`
	Proxy Proxy  `json:"proxy,omitzero"`
}

// Proxy holds the values of the standard proxy variables.
type Proxy struct {
	HTTP   string `json:"http,omitempty"`
	HTTPS  string `json:"https,omitempty"`
	Except string `json:"except,omitempty"`
}

// ProxyFromEnvironment reads HTTP_PROXY, HTTPS_PROXY and NO_PROXY, in either case.
func ProxyFromEnvironment() Proxy {
	found := httpproxy.FromEnvironment()
	return Proxy{HTTP: found.HTTPProxy, HTTPS: found.HTTPSProxy, Except: found.NoProxy}
}

// Transport returns a transport with the endpoint's trust, identity and proxy.
func (e Endpoint) Transport() (*http.Transport, error) {
	tlsConfig, err := e.tlsConfig()
	if err != nil {
		return nil, err
	}
	proxy := (&httpproxy.Config{HTTPProxy: e.Proxy.HTTP, HTTPSProxy: e.Proxy.HTTPS, NoProxy: e.Proxy.Except}).ProxyFunc()
	// A held job request is silent and must not be cancelled, so only probes can tell it from a dead peer.
	dialer := net.Dialer{
		Timeout:         5 * time.Second,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 6},
	}
	return &http.Transport{
		Proxy:               func(request *http.Request) (*url.URL, error) { return proxy(request.URL) },
		DialContext:         dialer.DialContext,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: 10 * time.Second,
		IdleConnTimeout:     90 * time.Second,
		MaxIdleConnsPerHost: 16,
		DisableCompression:  true,
	}, nil
}

func (e Endpoint) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if e.CA != "" {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		if !roots.AppendCertsFromPEM([]byte(e.CA)) {
			return nil, errors.New("the CA file holds no PEM certificate")
		}
		config.RootCAs = roots
	}
	if e.Cert != "" || e.Key != "" {
		pair, err := tls.X509KeyPair([]byte(e.Cert), []byte(e.Key))
		if err != nil {
			return nil, fmt.Errorf("client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
