package tracing

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT=http://collector:4318"

func environmentOf(assignments ...string) environment {
	return func(name string) string {
		for _, assignment := range assignments {
			if value, found := strings.CutPrefix(assignment, name+"="); found {
				return value
			}
		}
		return ""
	}
}

func TestWhichVariablesTurnTracesOn(t *testing.T) {
	for variables, want := range map[string]bool{
		"":                          false,
		"OTEL_SERVICE_NAME=ci":      false,
		endpoint:                    true,
		"OTEL_TRACES_EXPORTER=otlp": true,
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=https://collector/v1/traces": true,
		endpoint + " OTEL_SDK_DISABLED=TRUE":                             false,
		endpoint + " OTEL_TRACES_EXPORTER=none":                          false,
	} {
		if got := environmentOf(strings.Fields(variables)...).wantsTraces(); got != want {
			t.Errorf("%s: got %v", variables, got)
		}
	}
}

func TestOnlyTheEndpointForAllSignalsGetsAPath(t *testing.T) {
	for variables, want := range map[string]string{
		"":                  "http://localhost:4318/v1/traces",
		endpoint + "/":      "http://collector:4318/v1/traces",
		endpoint + "/otlp/": "http://collector:4318/otlp/v1/traces",
		endpoint + " OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=https://other/spans": "https://other/spans",
	} {
		if got, err := readSettings(environmentOf(strings.Fields(variables)...)); got.url != want || err != nil {
			t.Errorf("%s: got %s and %v, want %s", variables, got.url, err, want)
		}
	}
}

func TestValuesAreReadAsPeopleStoreThem(t *testing.T) {
	got, err := readSettings(environmentOf(
		"OTEL_EXPORTER_OTLP_HEADERS= authorization = Basic%20a+b== ,x-team=ci,\r\n",
		"OTEL_EXPORTER_OTLP_TIMEOUT=1500\n",
		"OTEL_EXPORTER_OTLP_TRACES_COMPRESSION=gzip",
	))
	diff := cmp.Diff(http.Header{"Authorization": {"Basic a+b=="}, "X-Team": {"ci"}}, got.headers)
	if err != nil || diff != "" || got.timeout != 1500*time.Millisecond || !got.gzip {
		t.Errorf("got %+v and %v", got, err)
	}
}

func TestAWrongVariableIsNamedWithoutItsSecret(t *testing.T) {
	for _, assignment := range []string{
		"OTEL_TRACES_EXPORTER=zipkin",
		"OTEL_EXPORTER_OTLP_PROTOCOL=grpc",
		"OTEL_EXPORTER_OTLP_ENDPOINT=ci:secret@collector:4318",
		"OTEL_EXPORTER_OTLP_TRACES_HEADERS=secret",
		"OTEL_EXPORTER_OTLP_HEADERS=key=secret%",
		"OTEL_EXPORTER_OTLP_HEADERS=key=secret%0AHost: other",
		"OTEL_EXPORTER_OTLP_TIMEOUT=10s",
		"OTEL_EXPORTER_OTLP_COMPRESSION=zstd",
		"OTEL_EXPORTER_OTLP_CERTIFICATE=missing.pem",
		"OTEL_EXPORTER_OTLP_CERTIFICATE=settings.go",
		"OTEL_EXPORTER_OTLP_CLIENT_KEY=settings.go",
	} {
		name, _, _ := strings.Cut(assignment, "=")
		_, err := readSettings(environmentOf(assignment))
		if err == nil || !strings.Contains(err.Error(), "$"+name) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v", assignment, err)
		}
	}
}
