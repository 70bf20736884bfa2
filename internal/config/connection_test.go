package config

import (
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestTheSharedAuthoritiesAddToAnEntrysOwn(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("secret")}))
	for name, c := range map[string]struct{ file, variable, want, warning string }{
		"a certificate":             {file: "\ufeff" + certificate, want: "own\n" + certificate},
		"a key is left out":         {file: key + certificate, want: "own\n" + certificate},
		"an empty file":             {want: "own", warning: "holds no PEM certificate"},
		"the variable's file alone": {file: certificate, variable: "/missing.crt", want: "own", warning: "/missing.crt"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("CA_CERTIFICATES_PATH", c.variable)
			folder := t.TempDir()
			writeFile(t, folder+"/config.toml", shellEntry+"[[runners.cells]]\nname = 'a'")
			writeFile(t, folder+"/certs/gitlab.example.com.crt", "own")
			writeFile(t, folder+"/certs/ca.crt", c.file)
			config, findings, err := NewSource(folder+"/config.toml", Parse).Load()
			if err != nil {
				t.Fatal(err)
			}
			if got, err := config.Runners[0].ResolvedCells()[0].Endpoint(); err != nil || got.CA != c.want {
				t.Errorf("got %q, %v", got.CA, err)
			}
			if (len(findings) == 0) != (c.warning == "") || !strings.Contains(fmt.Sprint(findings), c.warning) {
				t.Errorf("got the findings %v, want %q", findings, c.warning)
			}
		})
	}
}
