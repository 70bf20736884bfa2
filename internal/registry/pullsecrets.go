package registry

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// The chart and the operator name the manager's pull Secrets, and mount each in a folder of its name.
const (
	PullSecretsVariable    = "BERTH_AGENT_PULL_SECRETS"
	PullSecretsDirVariable = "BERTH_AGENT_PULL_SECRETS_DIR"
)

// AddAgentPullSecrets adds the manager's pull Secrets as the weakest sources. They are for the agent's image, and never for a job's.
func (k *Keychain) AddAgentPullSecrets() {
	dir := os.Getenv(PullSecretsDirVariable)
	if dir == "" {
		return
	}
	for name := range strings.SplitSeq(os.Getenv(PullSecretsVariable), ",") {
		name = strings.TrimSpace(name)
		if name == "" {
			continue
		}
		text, err := readPullSecret(filepath.Join(dir, name))
		k.add(source{name: "the pull secret " + name, wildcards: true}, text, err)
	}
}

// readPullSecret returns a Docker config from either type of Secret.
func readPullSecret(dir string) ([]byte, error) {
	text, err := os.ReadFile(filepath.Join(dir, ".dockerconfigjson"))
	if !errors.Is(err, fs.ErrNotExist) {
		return text, err
	}
	text, err = os.ReadFile(filepath.Join(dir, ".dockercfg"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has no .dockerconfigjson", dir)
	}
	return fromLegacy(text), err
}

// matchesWildcard reports whether a login's key fits a scope. As for the kubelet, a "*" stands for part of one label of a host.
func matchesWildcard(pattern, scope string) bool {
	patternHost, patternPath, _ := strings.Cut(pattern, "/")
	host, repository, _ := strings.Cut(scope, "/")
	separators := strings.NewReplacer(".", "/", ":", "/:")
	matches, _ := path.Match(separators.Replace(patternHost), separators.Replace(host)) // a malformed one matches nothing
	return matches && patternPath == repository
}
