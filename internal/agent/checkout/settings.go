package checkout

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/job"
)

const (
	settingsName    = ".berth.gitconfig"
	credentialsName = ".berth.credentials"
	authoritiesName = ".berth.ca.pem"
)

// SettingsFile holds git's credentials and trust for the job's GitLab. The repository's config includes it,
// so the job's own git commands work too, and nothing secret is left once the temporary folder has gone.
func SettingsFile(plan *job.Plan) string { return filepath.Join(plan.TempDir, settingsName) }

func (c *Checkout) includeSettings() []string {
	return []string{"config", "--replace-all", "include.path", SettingsFile(c.Plan), "berth[.]gitconfig$"}
}

func (c *Checkout) writeSettings(ctx context.Context) error {
	if err := os.MkdirAll(c.Plan.TempDir, 0o700); err != nil { // a hook may have removed it
		return err
	}
	login := fmt.Sprintf("username=%s\npassword=%s\n", c.Plan.Source.Username, c.Plan.Source.Password)
	return errors.Join(
		c.writeAuthorities(ctx),
		os.WriteFile(filepath.Join(c.Plan.TempDir, credentialsName), []byte(login), 0o666),
		os.WriteFile(SettingsFile(c.Plan), []byte(settings(c.Plan)), 0o666))
}

// writeAuthorities makes the checkout trust the runner's authorities for any server, such as an LFS store or a submodule's host.
// Git takes one file in place of its own, so that file gets both.
func (c *Checkout) writeAuthorities(ctx context.Context) error {
	file := filepath.Join(c.Plan.TempDir, authoritiesName)
	setting := "http.sslCAInfo=" + file
	if c.Plan.GitLab.CA == "" || slices.Contains(c.Git.config, setting) { // an earlier try has written it
		return nil
	}
	usual := c.usualAuthorities(ctx)
	c.Git = c.Git.with(setting)
	return os.WriteFile(file, append(usual, "\n"+c.Plan.GitLab.CA...), 0o666)
}

// usualAuthorities returns what git would trust by itself.
func (c *Checkout) usualAuthorities(ctx context.Context) []byte {
	outside := c.Git.quiet()
	outside.Dir = c.Plan.TempDir
	configured, _ := outside.output(ctx, "config", "--path", "http.sslCAInfo") // it fails if there is none
	paths := []string{
		strings.TrimSpace(configured),
		c.Git.getenv("SSL_CERT_FILE"),
		"/etc/ssl/certs/ca-certificates.crt",
		"/etc/pki/tls/certs/ca-bundle.crt",
		"/etc/ssl/ca-bundle.pem",
		"/etc/ssl/cert.pem",
	}
	var authorities []byte
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			text, _ := os.ReadFile(path)
			authorities = append(authorities, text...)
			authorities = append(authorities, '\n')
		}
	}
	return authorities
}

func settings(plan *job.Plan) string {
	var text strings.Builder
	text.WriteString("[fetch]\n\trecurseSubmodules = false\n[gc]\n\tautoDetach = false\n")
	set := func(section, subsection, key, value string) {
		fmt.Fprintf(&text, "[%s %s]\n\t%s = %s\n", section, quote(subsection), key, quote(value))
	}
	credentials := filepath.Join(plan.TempDir, credentialsName)
	for _, server := range plan.Source.Servers {
		// A helper keeps the token out of addresses, and so out of command lines. The empty one drops the machine's own.
		set("credential", server, "helper", "")
		set("credential", server, "helper",
			`!f() { test "$1" != get || while read -r line; do printf '%s\n' "$line"; done <`+script.Quote(credentials)+`; }; f`)
		if plan.GitLab.CA != "" {
			set("http", server, "sslCAInfo", filepath.Join(plan.TempDir, authoritiesName))
		}
		if plan.GitLab.Cert != "" {
			set("http", server, "sslCert", filepath.Join(plan.TempDir, job.CertFile))
			set("http", server, "sslKey", filepath.Join(plan.TempDir, job.KeyFile))
		}
	}
	for _, prefix := range plan.Source.Submodules.SSHPrefixes {
		set("url", plan.Source.Submodules.HTTPPrefix, "insteadOf", prefix)
	}
	return text.String()
}

var escapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func quote(value string) string { return `"` + escapes.Replace(value) + `"` }
