package checkout

import (
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestAFailedHandshakeIsWorthAnotherTry(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]*tls.Config{
		"an unknown authority": nil,
		"an alert":             {GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return nil, io.EOF }},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewUnstartedServer(http.NotFoundHandler())
			server.TLS = settings
			server.Config.ErrorLog = log.New(io.Discard, "", 0)
			server.StartTLS()
			defer server.Close()
			work, printed := checkoutFrom(t, server.URL)
			if err := work.Run(t.Context()); !errors.Is(err, ErrNoServer) {
				t.Errorf("got %v\n%s", err, printed)
			}
		})
	}
}
