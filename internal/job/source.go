package job

import (
	"time"
)

// Strategy is GIT_STRATEGY.
type Strategy string

// The strategies.
const (
	Fetch Strategy = "fetch" // reuse the folder
	Clone Strategy = "clone" // start from nothing
	None  Strategy = "none"  // leave the folder as it is
	Empty Strategy = "empty" // give an empty folder
)

// Source says how the project folder is filled.
type Source struct {
	Strategy Strategy
	// URL holds no credentials.
	URL                string
	Username, Password string
	// Servers are GitLab's HTTP addresses, as scheme and host. Git gives the login and the client certificate to no other.
	Servers      []string
	Ref, SHA     string
	ObjectFormat string
	Refspecs     []string
	Depth        int
	FetchFlags   []string
	Checkout     bool
	// CleanFlags is empty to skip `git clean`.
	CleanFlags []string
	// CleanConfig drops what earlier jobs left in the repository's config and hooks.
	CleanConfig bool
	LFS         bool
	Submodules  Submodules
	// ProactiveAuth sends the login with git's first request, and not only once that is refused.
	ProactiveAuth bool
	// BundleURIs lets a clone begin with the bundles that its server names.
	BundleURIs bool
	// CorrelationID, unless it is empty, marks git's requests in Gitaly's logs.
	CorrelationID string
	// Before and After are the hooks' script entries.
	Before, After []string
	Attempts      int
	Timeout       time.Duration
}

// Submodules is what the GIT_SUBMODULE_* variables ask for.
type Submodules struct {
	Enabled, Recursive bool
	Paths              []string
	Depth              int
	UpdateFlags        []string
	// An address that begins with one of SSHPrefixes begins with HTTPPrefix instead.
	SSHPrefixes []string
	HTTPPrefix  string
}
