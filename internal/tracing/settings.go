package tracing

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// The defaults are OpenTelemetry's.
const (
	defaultEndpoint      = "http://localhost:4318"
	defaultTimeoutMillis = "10000"
)

// headerVariables hold the receiver's credentials.
var headerVariables = []string{"OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"}

// settings say how to reach an OTLP receiver.
type settings struct {
	url     string
	headers http.Header
	timeout time.Duration
	gzip    bool
	tls     *tls.Config
}

// environment looks up a variable, as os.Getenv does.
type environment func(name string) string

// variable is one of OTEL_EXPORTER_OTLP_*. Errors give its name and never its value, which may have a password.
type variable struct {
	name, value     string
	isOnlyForTraces bool
}

// otlp returns the variable for traces if that is set, and otherwise the one for all signals.
func (env environment) otlp(suffix string) variable {
	name := "OTEL_EXPORTER_OTLP_TRACES_" + suffix
	if value := strings.TrimSpace(env(name)); value != "" {
		return variable{name: name, value: value, isOnlyForTraces: true}
	}
	name = "OTEL_EXPORTER_OTLP_" + suffix
	return variable{name: name, value: strings.TrimSpace(env(name))}
}

// wantsTraces reports whether a variable names an endpoint or an exporter, and none turns traces off.
func (env environment) wantsTraces() bool {
	exporter := env("OTEL_TRACES_EXPORTER")
	if strings.EqualFold(env("OTEL_SDK_DISABLED"), "true") || strings.EqualFold(exporter, "none") {
		return false
	}
	return exporter != "" || env.otlp("ENDPOINT").value != ""
}

// readSettings reads the variables of OpenTelemetry's specification for an OTLP exporter.
func readSettings(env environment) (s settings, err error) {
	if exporter := env("OTEL_TRACES_EXPORTER"); exporter != "" && !strings.EqualFold(exporter, "otlp") {
		return s, fmt.Errorf("$OTEL_TRACES_EXPORTER must be otlp or none, not %q", exporter)
	}
	if protocol := env.otlp("PROTOCOL"); protocol.value != "" && protocol.value != "http/protobuf" {
		return s, fmt.Errorf("$%s must be http/protobuf, which a collector takes on port 4318", protocol.name)
	}
	compression := env.otlp("COMPRESSION")
	s.gzip = compression.value == "gzip"
	if !s.gzip && cmp.Or(compression.value, "none") != "none" {
		return s, fmt.Errorf("$%s must be gzip or none", compression.name)
	}
	timeout := env.otlp("TIMEOUT")
	millis, err := strconv.ParseUint(cmp.Or(timeout.value, defaultTimeoutMillis), 10, 31)
	if err != nil {
		return s, fmt.Errorf("$%s must be a number of milliseconds", timeout.name)
	}
	s.timeout = time.Duration(millis) * time.Millisecond
	if s.url, err = parseEndpoint(env.otlp("ENDPOINT")); err != nil {
		return s, err
	}
	if s.headers, err = parseHeaders(env.otlp("HEADERS")); err != nil {
		return s, err
	}
	s.tls, err = loadTLS(env)
	return s, err
}

// parseEndpoint returns the URL to post to. The variable for all signals has only a base.
func parseEndpoint(endpoint variable) (string, error) {
	parsed, err := url.Parse(cmp.Or(endpoint.value, defaultEndpoint))
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return "", fmt.Errorf("$%s must be a URL such as http://collector:4318", endpoint.name)
	}
	if !endpoint.isOnlyForTraces {
		parsed = parsed.JoinPath("v1", "traces")
	}
	return parsed.String(), nil
}

// parseHeaders reads name=value pairs between commas, whose values are percent-encoded.
func parseHeaders(list variable) (http.Header, error) {
	headers := http.Header{}
	for i, pair := range strings.FieldsFunc(list.value, func(r rune) bool { return r == ',' }) {
		name, encoded, hasValue := strings.Cut(pair, "=")
		name = strings.TrimSpace(name)
		value, err := url.PathUnescape(strings.TrimSpace(encoded))
		if err != nil || !hasValue || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf("header %d of $%s must be name=value, with %%25 for a percent sign and %%2C for a comma", i+1, list.name)
		}
		headers.Add(name, value)
	}
	return headers, nil
}

func loadTLS(env environment) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if authority := env.otlp("CERTIFICATE"); authority.value != "" {
		text, err := os.ReadFile(authority.value)
		if err != nil {
			return nil, fmt.Errorf("$%s: %w", authority.name, err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("$%s: the file has no PEM certificate", authority.name)
		}
	}
	if certificate, key := env.otlp("CLIENT_CERTIFICATE"), env.otlp("CLIENT_KEY"); certificate.value != "" || key.value != "" {
		pair, err := tls.LoadX509KeyPair(certificate.value, key.value)
		if err != nil {
			return nil, fmt.Errorf("$%s and $%s: %w", certificate.name, key.name, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
