// Package registry finds the login for an image, downloads one for daemons that should not pull it,
// and tells a pull that may yet succeed from one that cannot.
package registry

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/distribution/reference"

	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/textfile"
)

// Login is an entry of a Docker config's "auths".
type Login struct {
	Auth          string `json:"auth,omitempty"`
	Username      string `json:"username,omitempty"`
	Password      string `json:"password,omitempty"`
	IdentityToken string `json:"identitytoken,omitempty"`
}

// Found is the login for an image, and where it came from.
type Found struct {
	Login
	// Source names the config that has the login, for the job's log.
	Source string
}

// source is one Docker config.
type source struct {
	name string
	// wildcards lets a key be a pattern, such as "*.example.com".
	wildcards   bool
	Auths       map[string]Login  `json:"auths"`
	CredsStore  string            `json:"credsStore"`
	CredHelpers map[string]string `json:"credHelpers"`
}

// Keychain holds a job's sources of logins, strongest first.
type Keychain struct {
	sources []source
	// Warnings name the sources that could not be read.
	Warnings []string
	// BeforeHelper is called before a credential helper runs, which may take long. It may be nil.
	BeforeHelper func()
}

// NewKeychain returns a keychain with the job's DOCKER_AUTH_CONFIG, then the manager's own Docker config, then what GitLab sent.
func NewKeychain(logins job.Logins) *Keychain {
	k := &Keychain{}
	k.add(source{name: "$DOCKER_AUTH_CONFIG"}, []byte(logins.Config), nil)
	own, err := readOwnConfig()
	k.add(source{name: "the runner's Docker config"}, own, err)

	sent := source{name: "GitLab", Auths: map[string]Login{}}
	for _, credential := range logins.Credentials {
		sent.Auths[credential.URL] = Login{Username: credential.Username, Password: credential.Password}
	}
	k.sources = append(k.sources, sent)
	return k
}

// readOwnConfig returns the Docker config of the manager's user. Without a config.json, it takes a .dockercfg.
func readOwnConfig() ([]byte, error) {
	home, _ := os.UserHomeDir()
	dir := cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(home, ".docker"))
	text, err := os.ReadFile(filepath.Join(dir, "config.json"))
	if errors.Is(err, fs.ErrNotExist) {
		if legacy, err := os.ReadFile(filepath.Join(home, ".dockercfg")); err == nil {
			return fromLegacy(legacy), nil
		}
	}
	return text, err
}

// fromLegacy turns a .dockercfg into a config.json.
func fromLegacy(text []byte) []byte { return fmt.Appendf(nil, `{"auths": %s}`, text) }

// add appends a source, given the result of reading it. One that is missing or empty is skipped, and one that is bad adds a warning.
func (k *Keychain) add(read source, text []byte, err error) {
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	if err != nil {
		k.Warnings = append(k.Warnings, fmt.Sprintf("Ignoring %s: %v", read.name, err))
		return
	}
	text = bytes.TrimSpace(textfile.Decode(text))
	if len(text) == 0 {
		return
	}
	if err := json.Unmarshal(text, &read); err != nil { // whose text could quote a secret
		k.Warnings = append(k.Warnings, fmt.Sprintf("Ignoring %s: it is not a Docker config in JSON", read.name))
		return
	}
	k.sources = append(k.sources, read)
}

const dockerHub = "docker.io"

// scopeOf turns the key of a login, such as "https://index.docker.io/v1/", into the start of the repositories that it is for.
func scopeOf(key string) string {
	if _, rest, isURL := strings.Cut(key, "://"); isURL {
		key = rest
	}
	host, path, _ := strings.Cut(strings.Trim(key, "/"), "/")
	host = strings.ToLower(host)
	if host == "index.docker.io" || host == "registry-1.docker.io" {
		host = dockerHub
	}
	if path == "" || path == "v1" || path == "v2" {
		return host
	}
	return host + "/" + path
}

// Find returns the login with the longest path that fits the image, or nil. Of two with one path, the stronger source's wins.
func (k *Keychain) Find(ctx context.Context, image string) (*Found, error) {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return nil, nil // the pull says what is wrong with the name
	}
	scope := scopeOf(named.Name())
	for {
		for _, source := range k.sources {
			login, err := source.find(ctx, scope, k.runHelper)
			if err != nil || login != (Login{}) {
				return &Found{Login: login.withAuthDecoded(), Source: source.name}, err
			}
		}
		slash := strings.LastIndexByte(scope, '/')
		if slash < 0 {
			return nil, nil
		}
		scope = scope[:slash]
	}
}

func (k *Keychain) runHelper(ctx context.Context, name, server string) (Login, error) {
	if k.BeforeHelper != nil {
		k.BeforeHelper()
	}
	return runCredentialHelper(ctx, name, server)
}

// find returns the source's login for exactly that scope, or the zero value.
func (s source) find(ctx context.Context, scope string, runHelper func(ctx context.Context, name, server string) (Login, error)) (Login, error) {
	for key, helper := range s.CredHelpers {
		if scopeOf(key) == scope {
			return runHelper(ctx, helper, key)
		}
	}
	for key, login := range s.Auths {
		if scopeOf(key) == scope && login != (Login{}) {
			return login, nil
		}
	}
	for key, login := range s.Auths {
		if s.wildcards && matchesWildcard(scopeOf(key), scope) && login != (Login{}) {
			return login, nil
		}
	}
	switch {
	case s.CredsStore == "" || strings.Contains(scope, "/"):
		return Login{}, nil
	case scope == dockerHub:
		return runHelper(ctx, s.CredsStore, "https://index.docker.io/v1/")
	}
	return runHelper(ctx, s.CredsStore, scope)
}

// withAuthDecoded returns the login with its base64 Auth turned into Username and Password.
func (l Login) withAuthDecoded() Login {
	if decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(l.Auth)); err == nil && l.Auth != "" {
		l.Username, l.Password, _ = strings.Cut(strings.TrimRight(string(decoded), "\r\n"), ":") // `echo | base64` adds a line break
	}
	l.Auth = ""
	return l
}

var helperName = regexp.MustCompile(`^[\w.-]+$`)

// runCredentialHelper runs a credential helper on the manager. A job can name only one that is installed on the PATH.
func runCredentialHelper(ctx context.Context, name, server string) (Login, error) {
	if !helperName.MatchString(name) {
		return Login{}, fmt.Errorf("%.60q is not the name of a credential helper", name)
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	helper := exec.CommandContext(ctx, "docker-credential-"+name, "get")
	helper.Stdin = strings.NewReader(server)
	helper.WaitDelay = time.Second
	output, err := helper.Output()
	if err != nil {
		if helperHasNoLogin(output) {
			return Login{}, nil
		}
		return Login{}, fmt.Errorf("docker-credential-%s has no login for %s: %w", name, server, err)
	}
	var answer struct{ Username, Secret string }
	if err := json.Unmarshal(output, &answer); err != nil {
		return Login{}, fmt.Errorf("docker-credential-%s did not answer in JSON", name)
	}
	if answer.Username == "<token>" {
		return Login{IdentityToken: answer.Secret}, nil
	}
	return Login{Username: answer.Username, Password: answer.Secret}, nil
}
