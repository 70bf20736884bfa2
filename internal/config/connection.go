package config

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/textfile"
)

// Label names the entry in logs.
func (r *Runner) Label() string { return cmp.Or(r.Name, r.RedactedToken()) }

// RedactedToken returns the start of the token that GitLab shows, and never more than half of it.
func (r *Runner) RedactedToken() string {
	short := gitlab.ShortToken(r.Token)
	return short[:min(len(short), len(r.Token)/2)]
}

// Endpoint reads the entry's PEM files, and the proxy from the environment.
func (r *Runner) Endpoint() (gitlab.Endpoint, error) {
	endpoint := gitlab.Endpoint{URL: r.URL, Proxy: gitlab.ProxyFromEnvironment()}
	for _, file := range []struct {
		key, path string
		contents  *string
	}{
		{"tls-ca-file", r.TLSCAFile, &endpoint.CA},
		{"tls-cert-file", r.TLSCertFile, &endpoint.Cert},
		{"tls-key-file", r.TLSKeyFile, &endpoint.Key},
	} {
		if file.path == "" {
			continue
		}
		contents, err := os.ReadFile(file.path)
		if err != nil {
			return gitlab.Endpoint{}, fmt.Errorf("%s: %w", file.key, err)
		}
		*file.contents = string(textfile.Decode(contents))
	}
	endpoint.CA = gitlab.JoinPEM(endpoint.CA, r.sharedCA)
	return endpoint, nil
}

// checkConnection resolves and checks url, token and the TLS files. Default certificates are looked for in folder.
func (l *loader) checkConnection(r *Runner, folder string, want completeness) {
	if l.expand(&r.URL, want) {
		// The value is not quoted: it may be a token in the wrong place.
		if base, err := gitlab.BaseURL(r.URL); err != nil {
			l.fail(&r.URL, CodeInvalidValue, "must be an address such as https://gitlab.example.com")
		} else if parsed, err := url.Parse(base); err == nil {
			r.findCertificates(filepath.Join(folder, "certs", parsed.Hostname()))
		}
	}
	l.findSharedCA(r, folder)
	hasToken := l.expand(&r.Token, want)
	if hasToken && strings.ContainsFunc(r.Token, func(char rune) bool { return char <= ' ' || char >= unicode.MaxASCII }) {
		l.fail(&r.Token, CodeInvalidValue, "holds a space or another character that no token has")
	}
	if (r.TLSCertFile == "") != (r.TLSKeyFile == "") {
		half := &r.TLSCertFile
		if *half == "" {
			half = &r.TLSKeyFile
		}
		l.warn(half, CodeNoEffect, "has no effect, so no client certificate is sent; set both tls-cert-file and tls-key-file")
		*half = ""
	}
}

// reportMissingVariable reports an environment variable that is not set. That is an error for `run`,
// and otherwise a warning, since the manager's environment may have it.
func (l *loader) reportMissingVariable(at location, format string, args ...any) {
	if l.options.Purpose == ForRun {
		l.report(at, SeverityError, CodeMissing, format, args...)
		return
	}
	l.report(at, SeverityWarning, CodeMissing, format+"; `berth run` does not start unless its environment has it", args...)
}

// expand replaces $NAME and ${NAME} in a required field, and reports whether that left a value.
func (l *loader) expand(field *string, want completeness) bool {
	var unset string
	*field = strings.TrimSpace(os.Expand(*field, func(name string) string {
		value := l.getenv(name)
		if value == "" {
			unset = name
		}
		return value
	}))
	if unset != "" {
		*field = ""
	}
	switch {
	case want == partial:
	case unset != "":
		l.reportMissingVariable(l.locations[field], "the environment variable %s is not set", unset)
	case *field == "":
		l.fail(field, CodeMissing, "is required")
	}
	return *field != ""
}

// findCertificates gives each unset TLS key the file that gitlab-runner would look for, if it is there.
func (r *Runner) findCertificates(stem string) {
	for suffix, field := range map[string]*string{".crt": &r.TLSCAFile, ".auth.crt": &r.TLSCertFile, ".auth.key": &r.TLSKeyFile} {
		if _, err := os.Stat(stem + suffix); err == nil && *field == "" {
			*field = stem + suffix
		}
	}
}

// findSharedCA reads the file that gitlab-runner's image adds to the system's authorities. As there, a bad one stops nothing.
func (l *loader) findSharedCA(r *Runner, folder string) {
	named := l.getenv("CA_CERTIFICATES_PATH")
	path := cmp.Or(named, filepath.Join(folder, "certs", "ca.crt"))
	contents, err := os.ReadFile(path)
	r.sharedCA = certificatesIn(string(textfile.Decode(contents)))
	switch {
	case named == "" && errors.Is(err, fs.ErrNotExist):
	case err != nil:
		l.warn(&r.URL, CodeNoEffect, "no further authorities are trusted for it: %v", err)
	case r.sharedCA == "":
		l.warn(&r.URL, CodeNoEffect, "no further authorities are trusted for it: %s holds no PEM certificate", path)
	}
}

// certificatesIn returns only the certificates of a PEM file. Jobs get the result, and must not get a private key with it.
func certificatesIn(text string) string {
	var certificates []byte
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if _, err := x509.ParseCertificate(block.Bytes); err == nil {
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	return string(certificates)
}
