package checkout

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/job"
)

const (
	settingsName    = ".berth.gitconfig"
	credentialsName = ".berth.credentials"
)

// SettingsFile holds git's credentials and trust for the job's GitLab. The repository's config includes it,
// so the job's own git commands work too, and nothing secret is left once the temporary folder has gone.
func SettingsFile(plan *job.Plan) string { return filepath.Join(plan.TempDir, settingsName) }

func (c *Checkout) includeSettings() []string {
	return []string{"config", "--replace-all", "include.path", SettingsFile(c.Plan), "berth[.]gitconfig$"}
}

func (c *Checkout) writeSettings() error {
	var caFile string
	if c.Plan.GitLab.CA != "" {
		// git takes this file in place of the system's, and clone_url may be vouched for by either.
		caFile = filepath.Join(c.Plan.TempDir, ".berth.ca.pem")
		if err := os.WriteFile(caFile, append(systemRoots(), "\n"+c.Plan.GitLab.CA...), 0o666); err != nil {
			return err
		}
	}
	text, err := settings(c.Plan, caFile)
	if err != nil {
		return err
	}
	login := fmt.Sprintf("username=%s\npassword=%s\n", c.Plan.Source.Username, c.Plan.Source.Password)
	return errors.Join(
		os.WriteFile(filepath.Join(c.Plan.TempDir, credentialsName), []byte(login), 0o666),
		os.WriteFile(SettingsFile(c.Plan), []byte(text), 0o666))
}

func systemRoots() []byte {
	for _, path := range []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"} {
		if roots, err := os.ReadFile(path); err == nil {
			return roots
		}
	}
	return nil
}

func settings(plan *job.Plan, caFile string) (string, error) {
	source := plan.Source
	remote, err := url.Parse(source.URL)
	if err != nil {
		return "", fmt.Errorf("the repository's address: %w", err)
	}
	server := remote.Scheme + "://" + remote.Host

	var text strings.Builder
	set := func(section, subsection, key, value string) {
		fmt.Fprintf(&text, "[%s %s]\n\t%s = %s\n", section, quote(subsection), key, quote(value))
	}
	// A helper keeps the token out of addresses, and so out of command lines. The empty one drops the machine's own.
	credentials := filepath.Join(plan.TempDir, credentialsName)
	set("credential", server, "helper", "")
	set("credential", server, "helper",
		`!f() { test "$1" != get || while read -r line; do printf '%s\n' "$line"; done <`+script.Quote(credentials)+`; }; f`)
	if caFile != "" {
		set("http", server, "sslCAInfo", caFile)
	}
	if plan.GitLab.Cert != "" {
		set("http", server, "sslCert", filepath.Join(plan.TempDir, job.CertFile))
		set("http", server, "sslKey", filepath.Join(plan.TempDir, job.KeyFile))
	}
	for _, prefix := range source.Submodules.SSHPrefixes {
		set("url", source.Submodules.HTTPPrefix, "insteadOf", prefix)
	}
	return text.String(), nil
}

var escapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func quote(value string) string { return `"` + escapes.Replace(value) + `"` }
