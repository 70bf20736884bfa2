package tracing

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
)

func TestWhichAnswersOfAReceiverBehindTLSAreTriedAgain(t *testing.T) {
	for first, wantRequests := range map[int]int64{
		http.StatusOK:                 1,
		http.StatusServiceUnavailable: 2,
		http.StatusUnauthorized:       1,
		http.StatusTemporaryRedirect:  1,
	} {
		var requests atomic.Int64
		server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if requests.Add(1) == 1 {
				w.Header().Set("Location", "/elsewhere")
				w.WriteHeader(first)
			}
		}))
		t.Cleanup(server.Close)
		authority := filepath.Join(t.TempDir(), "ca.pem")
		if err := os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
			t.Fatal(err)
		}
		s, err := readSettings(environmentOf(
			"OTEL_EXPORTER_OTLP_ENDPOINT="+server.URL,
			"OTEL_EXPORTER_OTLP_CERTIFICATE="+authority,
			"OTEL_EXPORTER_OTLP_TIMEOUT=0", // so that a slow machine adds no try
		))
		if err != nil {
			t.Fatal(err)
		}
		err = newClient(s).UploadTraces(t.Context(), nil)
		wantTaken := first == http.StatusOK || wantRequests > 1
		if requests.Load() != wantRequests || (err == nil) != wantTaken {
			t.Errorf("after %d there were %d requests, and the error is %v", first, requests.Load(), err)
		}
	}
}
