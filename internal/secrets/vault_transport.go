package secrets

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/textfile"
)

// variable is a setting of Vault's own client in the manager's environment.
type variable struct{ name, value string }

// lookup reads BAO_<setting>, or else VAULT_<setting>. The first wins even if it is empty, as in gitlab-runner's client.
func lookup(setting string) variable {
	if value, ok := os.LookupEnv("BAO_" + setting); ok {
		return variable{"BAO_" + setting, value}
	}
	return variable{"VAULT_" + setting, os.Getenv("VAULT_" + setting)}
}

func (v variable) invalid(err error) error { return fmt.Errorf("the runner's %s: %w", v.name, err) }

// newVaultTransport returns a transport with GitLab's CAs and proxy, changed as the variables say.
// It reads their files each time, so they may be rotated.
func newVaultTransport(trust gitlab.Endpoint) (*http.Transport, error) {
	extra, err := readCAs()
	if err != nil {
		return nil, err
	}
	transport, err := gitlab.Endpoint{CA: gitlab.JoinPEM(trust.CA, extra), Proxy: trust.Proxy}.Transport()
	if err != nil {
		return nil, err
	}
	settings := transport.TLSClientConfig
	settings.ServerName = lookup("TLS_SERVER_NAME").value
	if skip := lookup("SKIP_VERIFY"); skip.value != "" {
		if settings.InsecureSkipVerify, err = strconv.ParseBool(skip.value); err != nil {
			return nil, skip.invalid(fmt.Errorf("%q is neither true nor false", skip.value))
		}
	}
	certificate, err := clientCertificate()
	if err != nil {
		return nil, err
	}
	if certificate != nil {
		// It is sent even if the server names other authorities.
		settings.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return certificate, nil }
	}
	if proxy := firstSet("PROXY_ADDR", "HTTP_PROXY"); proxy.value != "" {
		address, err := url.Parse(proxy.value)
		if err != nil || address.Host == "" {
			return nil, proxy.invalid(errors.New("it is not a URL such as http://proxy.example.com:3128")) // err would quote a password
		}
		transport.Proxy = http.ProxyURL(address)
	}
	return transport, nil
}

// firstSet returns the first variable that has a value, or the zero variable.
func firstSet(settings ...string) variable {
	for _, setting := range settings {
		if found := lookup(setting); found.value != "" {
			return found
		}
	}
	return variable{}
}

// readCAs returns the certificates of the first variable that names any.
func readCAs() (text string, err error) {
	source := firstSet("CACERT", "CACERT_BYTES", "CAPATH")
	switch {
	case source.value == "":
		return "", nil
	case strings.HasSuffix(source.name, "CAPATH"):
		text, err = readFolder(source.value)
	default:
		text, err = source.pem()
	}
	if err == nil && !x509.NewCertPool().AppendCertsFromPEM([]byte(text)) {
		err = errors.New("it holds no PEM certificate")
	}
	if err != nil {
		return "", source.invalid(err)
	}
	return text, nil
}

// clientCertificate loads the client certificate that the variables name. It returns nil if there is none.
func clientCertificate() (*tls.Certificate, error) {
	cert := firstSet("CLIENT_CERT", "CLIENT_CERT_BYTES")
	key := firstSet("CLIENT_KEY", "CLIENT_KEY_BYTES")
	if cert.value == "" && key.value == "" {
		return nil, nil
	}
	if cert.value == "" || key.value == "" {
		return nil, cmp.Or(cert, key).invalid(errors.New("a client certificate and its key must both be set"))
	}
	certText, err := cert.pem()
	if err != nil {
		return nil, cert.invalid(err)
	}
	keyText, err := key.pem()
	if err != nil {
		return nil, key.invalid(err)
	}
	pair, err := tls.X509KeyPair([]byte(certText), []byte(keyText))
	if err != nil {
		return nil, fmt.Errorf("the runner's %s and %s: %w", cert.name, key.name, err)
	}
	return &pair, nil
}

// pem returns the text that the variable holds, or that of the file which it names.
func (v variable) pem() (string, error) {
	if strings.HasSuffix(v.name, "_BYTES") {
		return v.value, nil
	}
	text, err := readPEM(v.value)
	if failure, ok := errors.AsType[*fs.PathError](err); ok && strings.Contains(v.name, "KEY") {
		return "", fmt.Errorf("reading the file that it names: %w", failure.Err) // the value may be the key itself
	}
	return text, err
}

func readPEM(file string) (string, error) {
	text, err := os.ReadFile(file)
	return string(textfile.Decode(text)), err
}

// readFolder joins all files below a folder. It passes over links to folders, which a mounted Secret has, and broken links.
func readFolder(folder string) (string, error) {
	var all strings.Builder
	// The separator makes it follow a folder that is itself a link.
	err := filepath.WalkDir(folder+string(filepath.Separator), func(file string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if target, statErr := os.Stat(file); statErr == nil && target.Mode().IsRegular() {
			var text string
			text, err = readPEM(file)
			all.WriteString(text + "\n")
		}
		return err
	})
	return all.String(), err
}
