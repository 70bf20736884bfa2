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
)

var systemIDShape = regexp.MustCompile(`^[sr]_[0-9a-zA-Z]{12}$`)

// SystemID returns the name that GitLab knows this installation by, from .runner_system_id beside the config.
// If that holds none, it makes one and keeps it there, where the folder allows.
func SystemID(configPath string) (string, error) {
	path := filepath.Join(filepath.Dir(configPath), ".runner_system_id")
	stored, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("read the system ID: %w", err)
	}
	if stored = bytes.TrimSpace(bytes.TrimPrefix(stored, []byte(byteOrderMark))); systemIDShape.Match(stored) {
		return string(stored), nil
	}
	id := newSystemID(machineID())
	// A config is often a read-only mount, and the ID is only a label.
	_ = os.WriteFile(path, []byte(id), 0o600)
	return id, nil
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
