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
	configName      = ".berth.gitconfig"
	credentialsName = ".berth.credentials"
	caBundleName    = ".berth.ca.pem"
)

// ConfigFile returns the path of the git config with the credentials and certificates for the job's GitLab. The repository's config
// includes it, so the job's own git commands work too, and nothing secret is left once the temporary folder has gone.
func ConfigFile(plan *job.Plan) string { return filepath.Join(plan.TempDir, configName) }

// includeConfigArgs returns the git arguments that make a repository include ConfigFile.
func (c *Checkout) includeConfigArgs() []string {
	return []string{"config", "--replace-all", "include.path", ConfigFile(c.Plan), "berth[.]gitconfig$"}
}

// writeConfig writes ConfigFile and the files that it refers to.
func (c *Checkout) writeConfig(ctx context.Context) error {
	if err := os.MkdirAll(c.Plan.TempDir, 0o700); err != nil { // a hook may have removed it
		return err
	}
	login := fmt.Sprintf("username=%s\npassword=%s\n", c.Plan.Source.Username, c.Plan.Source.Password)
	return errors.Join(
		c.writeCABundle(ctx),
		os.WriteFile(filepath.Join(c.Plan.TempDir, credentialsName), []byte(login), 0o666),
		os.WriteFile(ConfigFile(c.Plan), []byte(renderConfig(c.Plan)), 0o666))
}

// writeCABundle makes the checkout trust the runner's CA for any server, such as an LFS store or a submodule's host.
// Git takes one file instead of its default bundle, so that file gets both.
func (c *Checkout) writeCABundle(ctx context.Context) error {
	file := filepath.Join(c.Plan.TempDir, caBundleName)
	setting := "http.sslCAInfo=" + file
	if c.Plan.GitLab.CA == "" || slices.Contains(c.Git.config, setting) { // an earlier try has written it
		return nil
	}
	defaults := c.defaultCABundle(ctx)
	c.Git = c.Git.withConfig(setting)
	return os.WriteFile(file, append(defaults, "\n"+c.Plan.GitLab.CA...), 0o666)
}

// defaultCABundle returns the certificates that git would trust by itself.
func (c *Checkout) defaultCABundle(ctx context.Context) []byte {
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
	var bundle []byte
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			text, _ := os.ReadFile(path)
			bundle = append(bundle, text...)
			bundle = append(bundle, '\n')
		}
	}
	return bundle
}

// renderConfig returns the text of ConfigFile.
func renderConfig(plan *job.Plan) string {
	var text strings.Builder
	text.WriteString("[fetch]\n\trecurseSubmodules = false\n[gc]\n\tautoDetach = false\n")
	if plan.Source.BundleURIs {
		text.WriteString("[transfer]\n\tbundleURI = true\n")
	}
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
			set("http", server, "sslCAInfo", filepath.Join(plan.TempDir, caBundleName))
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

// quote returns a value as a git config file needs it.
func quote(value string) string { return `"` + escapes.Replace(value) + `"` }
