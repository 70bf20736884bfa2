package registry

import (
	"context"
	"encoding/json"

	"github.com/distribution/reference"
)

// PullSecret holds the logins for a pod's images and no others, by the keys that a kubelet looks for.
type PullSecret map[string]Login

// Add adds the keychain's login for an image, if it has one. A credential helper that fails adds a warning to the keychain.
func (s PullSecret) Add(ctx context.Context, keychain *Keychain, image string) {
	found, err := keychain.Find(ctx, image)
	if err != nil {
		keychain.Warnings = append(keychain.Warnings, err.Error())
	}
	if found == nil {
		return
	}
	for _, key := range kubeletKeys(image) {
		if login, taken := s[key]; !taken || login == found.Login {
			s[key] = found.Login
			return
		}
	}
}

// kubeletKeys returns two spellings of an image's key, so that it can have two logins: the kubelet tries each.
// It takes Docker Hub's only for the whole registry, and matches all others by their start.
func kubeletKeys(image string) []string {
	named, _ := reference.ParseNormalizedNamed(image) // Find has parsed it
	if reference.Domain(named) == dockerHub {
		return []string{"https://index.docker.io/v1/", "index.docker.io"}
	}
	return []string{named.Name(), "https://" + named.Name()}
}

// Encode returns a Docker config, or nil if there is no login.
func (s PullSecret) Encode() []byte {
	if len(s) == 0 {
		return nil
	}
	encoded, _ := json.Marshal(map[string]PullSecret{"auths": s})
	return encoded
}
