package config

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/berth-ci/berth/internal/textfile"
)

var systemIDShape = regexp.MustCompile(`^[sr]_[0-9a-zA-Z]{12}$`)

// SystemID returns the name that GitLab knows this installation by, from .runner_system_id beside the config.
// If that holds none, it makes one and keeps it there, where the folder allows.
func SystemID(configPath string) (string, error) {
	id, stored, err := PeekSystemID(configPath)
	if err == nil && !stored {
		// A config is often a read-only mount, and the ID is only a label.
		_ = os.WriteFile(systemIDPath(configPath), []byte(id), 0o600)
	}
	return id, err
}

// PeekSystemID is SystemID for a command that must leave no file behind.
func PeekSystemID(configPath string) (id string, stored bool, err error) {
	data, err := os.ReadFile(systemIDPath(configPath))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", false, fmt.Errorf("read the system ID: %w", err)
	}
	data = bytes.TrimSpace(textfile.Decode(data))
	if systemIDShape.Match(data) {
		return string(data), true, nil
	}
	return newSystemID(machineID()), false, nil
}

func systemIDPath(configPath string) string {
	return filepath.Join(filepath.Dir(configPath), ".runner_system_id")
}

func newSystemID(machineID []byte) string {
	if len(machineID) == 0 {
		return "r_" + rand.Text()[:12]
	}
	mac := hmac.New(sha256.New, machineID)
	mac.Write([]byte("gitlab-runner"))
	return "s_" + hex.EncodeToString(mac.Sum(nil))[:12]
}

func machineID() []byte {
	for _, path := range []string{"/var/lib/dbus/machine-id", "/etc/machine-id"} {
		if id, err := os.ReadFile(path); err == nil {
			return bytes.TrimSpace(id)
		}
	}
	return nil
}
